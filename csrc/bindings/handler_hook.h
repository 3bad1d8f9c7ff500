// Handler.__setattr__. A handler may assign to its own attributes for each record, as to count
// them, and a hook written in Python would cost more than all the rest of that record's way.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// It calls `assign` for one of `names`, for a value that is a handler, and where a class behind
// `handler_class` has a __setattr__ of its own. It stores any other value itself.
py::object make_handler_hook(const py::type& handler_class, const py::frozenset& names,
                             const py::object& assign);

}  // namespace hybridlog::bindings
