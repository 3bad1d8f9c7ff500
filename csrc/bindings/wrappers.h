// Notices that a wrapper around a stream, such as a tee, has been given another `write`.
//
// Unlike what patches.h tracks, wrappers come and go, and a program may count on their end. So the
// package replaces the whole list. And they change their own attributes as they write, so only the
// size of an instance's dict is watched.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// Each owner is a wrapper's class or its dict. They are kept alive until the next call.
void watch_wrappers(const py::list& owners);
// It needs no GIL, and is safe in a signal handler.
bool has_any_wrapper_changed();
// If one has, counts a patch, and watches nothing until the next list.
void look_at_wrappers();

}  // namespace hybridlog::bindings
