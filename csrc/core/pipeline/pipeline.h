// The moving parts of one process: the consumer and the two threads that keep records flowing. A
// forked child abandons its parent's and builds another.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "core/base/service_thread.h"
#include "core/pipeline/consumer.h"

namespace hybridlog::core {

// How long a thread waits for a consumer that makes no progress, as on a disk that hangs. After
// one such wait, nobody waits again until the consumer moves.
constexpr Nanoseconds kStuckTimeout = kSecond;

// How a wait with no timeout treats a reader that pauses.
struct ReaderWait {
  bool even_if_own = false;         // a pipe that this process reads may be waiting for the caller
  std::function<bool()> goes_on{};  // asked again and again during the pause
};

// Any thread may call any method.
class Pipeline {
 public:
  Pipeline(Registry& registry, Mirror& mirror, const Sinks& sinks, std::size_t cap,
           bool use_counter);

  // The consumer moves records from the first two to the next two.
  Rings rings;
  Devices devices;
  PythonQueue queue;
  SinkWriter writer;
  Consumer consumer;

  // There is something for the consumer. False if no thread will see to it.
  bool wake_drain() { return !exiting_.load() && drain_.wake(); }
  // False means that no ring holds a record whose log call has returned, and no line is unwritten.
  bool may_have_records() const {
    return drain_.is_running() || unattended_.load() || devices.are_polled();
  }
  // For a log call that wake_drain() failed: consumes on the caller's thread.
  void drain_here();
  // Has the delivery thread see to Python's queue. False if it is needed and cannot be started.
  bool wake_delivery();

  bool is_stuck() const { return stuck_at_.load() == writer.progress(); }
  // Takes the consumer's lock, if that needs no more than a millisecond.
  bool lock_briefly();
  // Runs `work` under the consumer's lock, unless the consumer is stuck. What it leaves unfinished
  // is left to our threads.
  bool as_consumer(const std::function<void()>& work);
  // For whoever has held that lock: leaves to our threads what is unfinished, and unlocks.
  void hand_over_and_unlock();

  // Runs `apply` under both locks, after the records logged so far have been routed and before any
  // later one is. The caller writes nothing, so it may hold a lock that all logging needs. If the
  // consumer is stuck, this returns false, and `apply` runs later.
  bool change(std::function<void()> apply);
  // Has the drain thread route and write the records logged so far. False at the deadline, or after
  // `timeout` with no progress.
  bool catch_up(Nanoseconds deadline, Nanoseconds timeout);
  // Waits, without the lock, until the sinks have written what they hold now. Gives up at the
  // deadline, or when none has taken a byte for `timeout`.
  bool wait_for_sinks(Nanoseconds deadline, Nanoseconds timeout, std::optional<SinkId> only = {},
                      const ReaderWait& for_reader = {});
  // Writes the standard handlers' lines that are in Python's queue now, without the GIL. False if
  // that leaves a record unwritten, as one that needs Python.
  bool write_standard_lines(Nanoseconds deadline);
  // At exit: until a thread that is writing a standard handler's lines has done so, which takes as
  // long as its reader pauses. A rescue would write them a second time. Python then begins no more.
  void wait_for_lines_in_hand(Nanoseconds deadline, Nanoseconds timeout);
  // Waits, as catch_up() does, until Python has handled what is in its queue now.
  bool wait_for_python(Nanoseconds deadline, Nanoseconds timeout) const;

  // Both threads start again when needed. stop_delivery() is false if a handler is stuck.
  void stop_drain();
  bool stop_delivery();
  // Any later record is written by the thread that logs it.
  void begin_exit(Nanoseconds deadline);

 private:
  void run_drain();
  void run_delivery();
  bool is_ready_to_park();
  bool postpone(std::function<void()> apply, Nanoseconds deadline, Nanoseconds timeout);

  Mirror& mirror_;
  ServiceThread drain_;
  ServiceThread delivery_;
  EventCount passed_;
  std::atomic<int> waiting_for_pass_{0};
  std::atomic<std::uint64_t> stuck_at_{UINT64_MAX};
  std::atomic<bool> exiting_{false};
  std::atomic<bool> unattended_{false};
};

}  // namespace hybridlog::core
