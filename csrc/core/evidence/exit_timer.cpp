#include "core/evidence/exit_timer.h"

#include <algorithm>

namespace hybridlog::core {
namespace {

// On a busy machine the thread may be late. But a SIGKILL within this time is taken for the exit.
constexpr Nanoseconds kLongestLead = kSecond / 2;
// A process that lives longer has had its timer cancelled in a way that we did not see.
constexpr Nanoseconds kTimeToDump = 2 * kSecond;

}  // namespace

ExitTimer::ExitTimer(Consumer& consumer, StatusFile& status)
    : consumer_(consumer), status_(status), thread_("hybridlog-timer", [this] { run(); }) {}

void ExitTimer::set(Nanoseconds timeout) {
  const std::lock_guard only_setter(setter_);
  const Nanoseconds now = monotonic_now();
  const bool is_set = timeout != kNever;
  {
    const std::lock_guard guard(mutex_);
    if (show_from_ <= now) status_.set(StatusFile::Part::End, {});
    show_from_ = is_set ? now + timeout - std::min(timeout / 4, kLongestLead) : kNever;
    show_until_ = is_set ? now + timeout + kTimeToDump : kNever;
  }
  if (is_set) {
    thread_.wake();
    thread_.interrupt_sleep();
  } else {
    thread_.stop(now + kSecond);
  }
}

void ExitTimer::run() {
  while (!thread_.stopping()) thread_.sleep(update_status());
}

// Returns the time until the next change.
Nanoseconds ExitTimer::update_status() {
  const std::lock_guard guard(mutex_);
  const Nanoseconds now = monotonic_now();
  if (now >= show_until_) {
    status_.set(StatusFile::Part::End, {});
    show_from_ = show_until_ = kNever;
  }
  if (now < show_from_) return std::min(show_from_ - now, 3600 * kSecond);
  Buffer line;
  if (const TimedGuard consuming(consumer_.lock(), now + (kSecond / 10)); consuming) {
    consumer_.lay_out_event(line, {20, "process ended with status 1, at faulthandler's timeout",
                                   R"({"event":"end","status":1,"by":"faulthandler"})"});
  } else {
    return kMillisecond;
  }
  status_.set(StatusFile::Part::End, line.view());
  return show_until_ - now;
}

}  // namespace hybridlog::core
