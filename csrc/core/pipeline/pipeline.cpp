#include "core/pipeline/pipeline.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/base/own_pipe.h"

namespace hybridlog::core {
namespace {

constexpr Nanoseconds kIdleBeforeParking = kSecond;
constexpr Nanoseconds kPoll = 10 * kMillisecond;
// A pass over a few records costs mostly its system calls, which a job that computes on every core
// pays for. A buffered line is promised within 20 ms.
constexpr Nanoseconds kSlowPoll = 15 * kMillisecond;
constexpr Nanoseconds kBusyPoll = kMillisecond;
constexpr std::size_t kBusyRecords = 1000;

// The lines that sinks held at one moment. Waiting until they hold none might never end, since
// other threads can log faster than a reader reads. Under the consumer's lock.
class AwaitedLines {
 public:
  void mark(const Sinks& sinks, std::optional<SinkId> only) {
    for (const auto& sink : sinks) {
      if (sink == nullptr || !sink->listed || (only && sink->id() != only)) continue;
      marks_.append_object(Mark{sink->id(), sink->backlog().end()});
    }
  }

  struct Stall {
    Nanoseconds since = 0;  // when a sink that still holds some last took a byte
    bool is_readers = false;
  };

  // std::nullopt once all are written.
  std::optional<Stall> stall(const Sinks& sinks) const {
    std::optional<Stall> found;
    const auto* end = reinterpret_cast<const Mark*>(marks_.end());
    for (const auto* mark = reinterpret_cast<const Mark*>(marks_.data()); mark != end; ++mark) {
      const Sink* sink = sinks[mark->sink].get();
      if (sink == nullptr || sink->backlog().done() >= mark->end) continue;
      const Stall before = found.value_or(Stall{});
      found = Stall{std::max(before.since, sink->backlog().stalled_since()),
                    before.is_readers || sink->backlog().waits_for_reader()};
    }
    return found;
  }

  void forget_own_pipes(const Sinks& sinks) {
    auto* end = reinterpret_cast<Mark*>(marks_.end());
    for (auto* mark = reinterpret_cast<Mark*>(marks_.data()); mark != end; ++mark) {
      Sink* sink = sinks[mark->sink].get();
      if (sink != nullptr && is_read_here(sink->target().outlet())) mark->end = 0;
    }
  }

 private:
  struct Mark {
    SinkId sink;
    std::uint64_t end;
  };
  Buffer marks_;
};

}  // namespace

Pipeline::Pipeline(Registry& registry, Mirror& mirror, const Sinks& sinks, std::size_t cap,
                   bool use_counter)
    : rings(cap, use_counter),
      devices(registry, rings),
      queue(rings.budget),
      writer(sinks, queue.handled_counter()),
      consumer(registry, mirror, rings, devices, queue, writer),
      mirror_(mirror),
      drain_("hybridlog-drain", [this] { run_drain(); }),
      delivery_("hybridlog-py", [this] { run_delivery(); }) {}

bool Pipeline::is_ready_to_park() {
  std::unique_lock guard(consumer.lock());
  if (devices.are_polled()) {  // a kernel cannot wake us
    consumer.release_memory();
    return false;
  }
  if (!consumer.request_notify()) {
    // Without membarrier, a pause serves instead: no processor keeps a store to itself this long.
    guard.unlock();
    drain_.sleep(kPoll);
    guard.lock();
  }
  if (consumer.has_work()) return false;
  consumer.release_memory();
  guard.unlock();
  wake_delivery();
  return true;
}

void Pipeline::run_drain() {
  Nanoseconds active_at = monotonic_now();
  std::uint64_t seen = 0;
  // A burst often follows a burst, or the first record, so the pauses grow by steps after those.
  Nanoseconds longest_pause = kBusyPoll;
  // As a rule the thread that woke us takes its record itself, and knows better what comes first.
  drain_.sleep(kBusyPoll);
  while (!drain_.stopping()) {
    std::unique_lock guard(consumer.lock());
    // A bounded pass lets Python start on a long backlog, and others take the lock.
    const std::size_t taken = consumer.pass(monotonic_now() + kPoll);
    const bool has_overdue_lines = consumer.overdue_lines().write_if_overdue();
    const Nanoseconds now = monotonic_now();
    const bool reader_is_keeping_up = now - writer.last_taken() < 10 * kPoll;
    const std::uint64_t count = rings.counters.taken() + queue.handled();
    if (count != seen || !writer.all_written() || has_overdue_lines) active_at = now;
    seen = count;
    const Nanoseconds poll = devices.are_polled() || !queue.empty() ? kPoll : kSlowPoll;
    guard.unlock();
    if (waiting_for_pass_.load() != 0) passed_.notify();
    wake_delivery();
    if (mirror_.has_postponed()) {
      drain_.sleep(kBusyPoll / 20);
    } else if (now - active_at >= kIdleBeforeParking) {
      drain_.park([this] { return is_ready_to_park(); });
      active_at = monotonic_now();
      longest_pause = kBusyPoll;
      drain_.sleep(kBusyPoll);
    } else {
      if (taken >= 16 * kBusyRecords) longest_pause = kBusyPoll / 20;
      const bool is_busy = taken >= kBusyRecords || reader_is_keeping_up;
      drain_.sleep(std::min(longest_pause, is_busy ? kBusyPoll : poll));
      longest_pause = std::min(2 * longest_pause, kSlowPoll);
    }
  }
}

void Pipeline::run_delivery() {
  const PythonHooks* const python = mirror_.python.load();
  const auto is_idle = [&] {
    return python == nullptr || mirror_.python.load() == nullptr || !python->has_work();
  };
  while (!delivery_.stopping()) {
    if (is_idle()) {
      delivery_.park(is_idle);
    } else {
      python->deliver();
      if (unattended_.load()) wake_drain();  // it was stopped while lines waited for these records
    }
    // The drain may have parked while Python was stuck behind a backlog.
    if (queue.empty() && !drain_.is_at_work()) rings.budget.trim();
  }
  if (python != nullptr && mirror_.python.load() != nullptr) python->leave_interpreter();
}

bool Pipeline::wake_delivery() {
  const PythonHooks* python = mirror_.python.load();
  return python != nullptr && (!python->has_work() || delivery_.wake());
}

void Pipeline::drain_here() {
  unattended_.store(true);
  // At exit nobody else will come; otherwise the next record tries again.
  const TimedGuard guard(consumer.lock(), exiting_.load() ? monotonic_now() + kSecond / 4 : 0);
  if (guard) consumer.pass();
}

void Pipeline::hand_over_and_unlock() {
  const bool is_unfinished = !writer.all_written() || !queue.empty();
  consumer.lock().unlock();
  if (is_unfinished && !wake_drain()) drain_here();
}

bool Pipeline::as_consumer(const std::function<void()>& work) {
  while (!consumer.lock().lock_until(0)) {
    const std::uint64_t progress = writer.progress();
    if (is_stuck()) return false;
    bool is_locked = false;
    for (WaitTimer waited; !is_locked && waited.so_far() < kStuckTimeout;)
      is_locked = consumer.lock().lock_until(monotonic_now() + kPoll);
    if (is_locked) break;
    stuck_at_.store(progress);
  }
  std::unique_lock guard(consumer.lock(), std::adopt_lock);
  work();
  guard.release();
  hand_over_and_unlock();
  return true;
}

bool Pipeline::lock_briefly() {
  Lock& lock = consumer.lock();
  return lock.lock_until(0) || (!is_stuck() && lock.lock_until(monotonic_now() + kMillisecond));
}

bool Pipeline::change(std::function<void()> apply) {
  if (lock_briefly()) {
    std::unique_lock guard(consumer.lock(), std::adopt_lock);
    if (consumer.take_few()) {
      {
        const std::lock_guard config(config_mutex);
        consumer.apply(apply);
      }
      guard.release();
      hand_over_and_unlock();
      return true;
    }
  }
  return postpone(std::move(apply), kNever, kStuckTimeout);
}

bool Pipeline::catch_up(Nanoseconds deadline, Nanoseconds timeout) {
  if (!may_have_records() && !mirror_.has_postponed()) return true;
  if (const TimedGuard guard(consumer.lock(), 0); guard && !consumer.has_work()) return true;
  return postpone(nullptr, deadline, timeout);
}

bool Pipeline::postpone(std::function<void()> apply, Nanoseconds deadline, Nanoseconds timeout) {
  std::unique_lock guard(config_mutex);
  std::deque<Postponed>& postponed = mirror_.postponed;
  // While a disk hangs, waits that change nothing must not pile up. The first may be under way.
  if (apply || postponed.size() < 2 || postponed.back().apply) {
    postponed.push_back({0, std::move(apply)});
    ++mirror_.changes_postponed;
  }
  const std::uint64_t number = mirror_.changes_postponed.load();
  postponed.back().ticks = rings.clock.ticks();  // only now: see Consumer::pass()
  guard.unlock();
  ++waiting_for_pass_;
  drain_.interrupt_sleep();
  std::uint64_t progress = writer.progress();
  WaitTimer waited;
  while (true) {
    const std::uint32_t seen = passed_.count();
    // Each time, since another thread may stop the drain for a fork.
    if (mirror_.changes_applied < number && !wake_drain()) drain_here();
    const Nanoseconds now = monotonic_now();
    if (const std::uint64_t before = std::exchange(progress, writer.progress()); before != progress)
      waited = {};
    const Nanoseconds stalled = waited.so_far();
    if (stalled >= kStuckTimeout) stuck_at_.store(progress);
    if (mirror_.changes_applied >= number || now >= deadline || stalled >= timeout ||
        (is_stuck() && timeout <= kStuckTimeout)) {
      break;
    }
    passed_.wait(seen, std::min(deadline, now + kBusyPoll));
  }
  --waiting_for_pass_;
  return mirror_.changes_applied >= number;
}

bool Pipeline::wait_for_sinks(Nanoseconds deadline, Nanoseconds timeout, std::optional<SinkId> only,
                              const ReaderWait& for_reader) {
  // Only a reader may pause for as long as it likes.
  const Nanoseconds for_files = timeout == kNever ? 2 * kSecond : timeout;
  const Nanoseconds for_lock = std::max(for_files, kStuckTimeout);
  bool has_looked_for_readers = timeout != kNever || for_reader.even_if_own;
  AwaitedLines lines;
  for (bool is_first = true;; is_first = false) {
    Nanoseconds stalled = 0;
    {
      const TimedGuard guard(consumer.lock(), std::min(deadline, monotonic_now() + for_lock));
      if (!guard) return false;
      consumer.write_sinks();
      if (writer.all_written()) return true;
      if (is_first) lines.mark(writer.sinks(), only);
      const auto stall = lines.stall(writer.sinks());
      if (!stall) return true;
      const Nanoseconds now = monotonic_now();
      stalled = now - stall->since;
      if (now >= deadline || stalled >= (stall->is_readers ? timeout : for_files)) return false;
      if (stalled >= for_files && !std::exchange(has_looked_for_readers, true))
        lines.forget_own_pipes(writer.sinks());
    }
    if (stalled > kPoll && for_reader.goes_on && !for_reader.goes_on()) return false;
    sleep_for(stalled > kPoll ? kPoll : kMillisecond / 5);
  }
}

bool Pipeline::write_standard_lines(Nanoseconds deadline) {
  const std::uint64_t last = queue.last_unwritten.load();
  for (bool has_more = true; has_more && queue.handled() < last;) {
    if (const TimedGuard guard(consumer.lock(), deadline); guard)
      has_more = consumer.overdue_lines().write_now();
    if (monotonic_now() >= deadline) break;
    if (has_more && queue.handled() < last) sleep_for(kMillisecond / 5);
  }
  return queue.handled() >= last;
}

void Pipeline::wait_for_lines_in_hand(Nanoseconds deadline, Nanoseconds timeout) {
  queue.refuses_new_lines.store(true);
  const Nanoseconds start = monotonic_now();
  Nanoseconds full_at = start;
  for (Nanoseconds now = start;
       !queue.empty() && now < deadline && now - start < timeout && now - full_at < 2 * kSecond;
       now = monotonic_now()) {
    const TimedGuard guard(consumer.lock(), std::min(deadline, now + kSecond));
    if (!guard || consumer.overdue_lines().finish_lines_in_hand(now + (kSecond / 10))) return;
    const int outlet = consumer.overdue_lines().full_outlet_in_hand();
    if (outlet >= 0 && !is_read_here(outlet)) full_at = now;
    consumer.pass(monotonic_now() + kPoll);  // the files go on
  }
}

bool Pipeline::wait_for_python(Nanoseconds deadline, Nanoseconds timeout) const {
  const std::uint64_t last = queue.pushed();
  std::uint64_t handled = queue.handled();
  Nanoseconds moved_at = monotonic_now();
  while (handled < last && monotonic_now() < std::min(deadline, moved_at + timeout)) {
    sleep_for(kMillisecond / 5);
    if (const std::uint64_t before = std::exchange(handled, queue.handled()); before != handled)
      moved_at = monotonic_now();
  }
  return handled >= last;
}

void Pipeline::stop_drain() {
  const Nanoseconds deadline = monotonic_now() + kSecond;
  unattended_.store(true);
  if (is_stuck() || !drain_.stop(deadline)) return;
  {
    const TimedGuard guard(consumer.lock(), deadline);
    if (!guard) {
      wake_drain();  // no log call has been asked to
      return;
    }
    consumer.request_notify();
    consumer.pass();
    consumer.report_drops();
  }
  wait_for_sinks(deadline, kSecond / 4);
  const TimedGuard guard(consumer.lock(), 0);
  if (!guard) return;
  unattended_.store(!writer.all_written());
  consumer.release_memory();  // as the drain would have when it parked
}

bool Pipeline::stop_delivery() {
  const bool has_stopped = delivery_.stop(monotonic_now() + kSecond);
  rings.budget.trim();
  return has_stopped;
}

void Pipeline::begin_exit(Nanoseconds deadline) {
  exiting_.store(true);
  const TimedGuard guard(consumer.lock(), deadline);
  if (guard) consumer.request_notify();
}

}  // namespace hybridlog::core
