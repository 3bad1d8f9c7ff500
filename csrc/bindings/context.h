// The fields that every record gets: the rank's, and those of set_context().
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// `fields` is a dict that nobody changes afterwards.
void set_context(int rank, PyObject* fields);

Ref current_context();
std::shared_ptr<const std::string> current_context_encoded();
// The context as it was when a record was queued. Records must ask in their order.
Ref context_of(std::uint64_t version);

}  // namespace hybridlog::bindings
