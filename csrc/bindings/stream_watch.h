// Lets the core see, without the GIL, whether sys.stdout or sys.stderr has been replaced.
//
// Python has no hook for that, and asking would need the GIL just when a hung kernel holds it. So
// the place in sys.__dict__ that holds the stream is found once, and then read as plain memory. If
// anything is not as it was, records go by way of Python, which calls watch_stream() again.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// `descriptor` is 1 for sys.stdout and 2 for sys.stderr. The caller keeps `expected` alive.
void watch_stream(int descriptor, PyObject* expected);

using StreamCheck = bool (*)();
// The function may be called without the GIL.
StreamCheck stream_check(int descriptor);

}  // namespace hybridlog::bindings
