#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// A method for Logger.makeRecord that delivers what is pending, calls `original` and adds the
// context. It is in C, since a Python frame would upset factories that count frames.
Ref wrap_make_record(PyObject* original, bool is_loggings_own);

}  // namespace hybridlog::bindings
