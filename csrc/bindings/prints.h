// Hands what Python code writes to sys.stdout and sys.stderr to the core, with the caller's place.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

void bind_prints(py::module_& module);

}  // namespace hybridlog::bindings
