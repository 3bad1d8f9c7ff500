// Notices what no hook can: a method that is patched onto a class, or a module's variable, such as
// sys.stderr, that is assigned.
//
// The core must know before it writes the next record, and cannot take the GIL to look. But CPython
// keeps a version for each class and dict, and that one word of an object which we keep alive is
// safe to read at any time. While it differs from the version last seen, records go by way of
// Python, where the next thread that has the GIL looks at what has changed.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// `owner` is a class or a dict. With no names, any change of it counts.
void track(const py::object& owner, const py::tuple& names);
// These two tell of what may put a mask into a stream, which is quicker to follow: a new `write` in
// a layer's dict, and a new sys.stdout or sys.stderr, by its name.
void track_layer(const py::dict& attributes);
void track_sys_stream(const py::str& name);
// At exit. A patched `write` may hold the program's variables, and among them an unflushed file.
void release_layers();
// `descriptor` is 1 for sys.stdout and 2 for sys.stderr. The caller keeps `expected` alive, and
// lets one thread in at a time.
void track_stream(int descriptor, py::handle expected);

// These three need no GIL.
bool has_unfollowed_patches();
bool may_have_changed();
template <int Descriptor>
bool is_expected_stream();

// Takes in new versions, and counts a patch if a tracked value has changed. It runs no Python code.
// True if there are patches to follow.
bool look_for_patches();
// The same, and has the package follow what has.
void follow_patches();

}  // namespace hybridlog::bindings
