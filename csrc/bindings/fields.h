// Fields, between Python objects and the core's encoding.
#pragma once

#include <string>

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// `to_json(value)` returns JSON text for any object, and never raises.
void set_json_encoder(PyObject* to_json);

// The UTF-8 of a str, valid while `keep` and the str live. Lone surrogates are escaped.
std::string_view utf8_of(PyObject* text, Ref& keep);

void encode_field(std::string& out, PyObject* key, PyObject* value);
// Puts the fields among a native record's values into `attributes`.
void decode_fields(std::string_view values, PyObject* attributes);

}  // namespace hybridlog::bindings
