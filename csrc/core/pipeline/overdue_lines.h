// Writes the standard handlers' lines from Python's queue when no thread with the GIL comes for
// them, as while an op hangs holding it. See standard_lines.h.
#pragma once

#include "core/base/clock.h"
#include "core/pipeline/python_queue.h"
#include "core/pipeline/router.h"

namespace hybridlog::core {

// Under the consumer's lock. Safe in a signal handler.
class OverdueLines {
 public:
  OverdueLines(PythonQueue& queue, SinkWriter& writer, Router& router)
      : queue_(queue), writer_(writer), router_(router) {}

  // Writes those at the front of the queue, once Python has left it alone for as long as their
  // sinks allow. True if the front has more of them, so that the caller is to come again.
  bool write_if_overdue();
  // The same without that wait.
  bool write_now() { return write(kNever); }
  // As the process ends: takes off the queue what another thread has just written.
  // False if that thread is still in its write at the deadline.
  bool finish_lines_in_hand(Nanoseconds deadline);
  // The descriptor of that write if it waits for a reader, or else -1.
  int full_outlet_in_hand();

 private:
  enum class When : std::uint8_t { Now, Later, Never };

  bool write(Nanoseconds waited);
  When write_rest_in_hand(Nanoseconds waited);
  When when_to_write(StandardLines lines, Nanoseconds waited);

  PythonQueue& queue_;
  SinkWriter& writer_;
  Router& router_;
  std::uint64_t left_at_ = 0;  // where the queue stood after the last call
  Nanoseconds left_since_ = kNever;
};

}  // namespace hybridlog::core
