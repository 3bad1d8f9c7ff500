// Tells what lies between a text stream and its descriptor. It runs no Python code.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// The FileIO that gets the bytes for a stream's `buffer`. Null if they may pass code of the
// program's, which could mask a secret: a layer of another class, or a patched `write`.
py::object plain_file_under(py::object buffer);

// What a layer's dict would have as `write` without our own stand-ins, which hide nothing. Both
// are null for none.
py::object without_stand_ins(py::object write);

// After bind_prints().
void bind_stream_layers(py::module_& module);

}  // namespace hybridlog::bindings
