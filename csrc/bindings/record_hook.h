// What runs in each of Python's log calls.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// Returns the function that does the work of Logger.makeRecord, given all its arguments in order:
// it delivers what is pending, makes the record and adds the context. `original` is called only
// if it is not logging's own, so that a factory finds as many frames above it as it always did.
Ref record_maker(PyObject* original, bool is_loggings_own);

// No hook sees a method patched onto the class Logger or Formatter. This calls `changed()` if
// either class has been touched since the last time.
void set_class_listener(PyObject* changed);
void notice_class_changes();

}  // namespace hybridlog::bindings
