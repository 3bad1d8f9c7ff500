// Logger.__setattr__. Making a logger assigns nine attributes, and a hook written in Python would
// make that several times slower. This does what needs no word to the core, and leaves the rest to
// the package.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

py::object make_logger_hook();

// Makes a plain list one that reports its changes.
void adopt_list(py::handle list);

}  // namespace hybridlog::bindings
