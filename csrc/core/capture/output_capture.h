// capture_output(): descriptors 1 and 2 become pipes, which a thread without the GIL reads.
//
// Any thread may call anything here. A forked child keeps writing to its parent's pipes.
#pragma once

#include <array>
#include <string_view>

#include "core/base/clock.h"

namespace hybridlog::core {

// For callers that catch up only to keep the order of records.
constexpr Nanoseconds kCatchUpTimeout = kSecond;

// `terminals` are duplicates of descriptors 1 and 2, which the caller keeps open until the capture
// has ended; -1 leaves a descriptor alone. Returns an errno value, or 0.
int start_output_capture(std::array<int, 2> terminals);
// Names the logger for what is written from now on; call it before the start too.
void direct_captured_output(std::string_view logger);

// What Python's settings mean for that logger's lines.
struct CapturedFate {
  int shown_by_python;  // its own handlers show them on the terminal from this level up
  bool passes_stdout;   // nothing is set to take or to drop those, so they go on to the terminal
};
void set_captured_fate(CapturedFate fate);
// Restores the descriptors. With `failing`, output that no console shows goes there as it is.
void end_output_capture(bool failing);

// Returns once the whole lines written so far are records. Quick if there are none.
void catch_up_with_output(Nanoseconds timeout);
// Around a fork. Writers stall while nobody reads.
void pause_output_capture();
void resume_output_capture();

}  // namespace hybridlog::core
