// The slow half of a log call: all that the header does not inline. It runs on the thread that
// logs.
#pragma once

#include <string_view>

#include "core/base/buffer.h"
#include "core/ring/ring.h"

namespace hybridlog::core {

// A writer with the record's header written at its head. Null if the record is dropped.
abi::Writer* reserve_record(std::size_t size, std::uint32_t site, int level);
// For a writer whose `notify` is set: sees to it that somebody takes the record.
void notify_after_record(abi::Writer& writer);
void count_drop();
// Python's name for the thread, else one that it was given with pthread_setname_np(), else its id.
void append_thread_name(Buffer& out);

// Finished text, from a registered call site or from anywhere. Neither looks at the level.
void log_text(std::uint32_t site, std::string_view text);
void log_text(const abi::Gate* logger, int level, std::string_view text, std::string_view file,
              int line, std::string_view function);

// Waits up to 2 s until the sinks have written what was logged before.
bool flush_sinks();

}  // namespace hybridlog::core
