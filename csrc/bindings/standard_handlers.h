// Writes the lines that the core has laid out for `logging`'s own handlers, as their emit() would,
// but with no LogRecord. See core/pipeline/standard_lines.h. For the thread that has the turn.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// Deals with the entry, and perhaps with some that follow it, up to `last`. False if it needs a
// LogRecord after all.
bool write_standard_lines(std::uint64_t last);
// For a signal handler that logs in the middle of that. False if it has interrupted a stream, which
// refuses all writes from inside one of its own.
bool complete_standard_lines();

}  // namespace hybridlog::bindings
