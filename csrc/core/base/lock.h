#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>

#include "core/base/clock.h"

namespace hybridlog::core {

// A counter that threads sleep on until it changes. All of it is safe in a signal handler.
class EventCount {
 public:
  std::uint32_t count() const { return count_.load(); }
  void notify();
  // Returns at once if notify() has been called since count() gave `seen`; may return early.
  void wait(std::uint32_t seen, Nanoseconds deadline);

 private:
  std::atomic<std::uint32_t> count_{0};
};

// A mutex that a signal handler can wait for, up to a deadline, and can tell that its own thread
// holds.
class Lock {
 public:
  bool lock_until(Nanoseconds deadline);
  void lock() { lock_until(kNever); }
  void unlock();

  bool held_by_this_thread() const;
  // For a handler that interrupted the holder: the signal is raised again at unlock(). False if one
  // is waiting already, as when the holder is stuck on a disk and the sender tries again.
  bool defer(const siginfo_t& signal);

 private:
  std::atomic<std::uintptr_t> holder_{0};
  std::atomic<int> waiters_{0};
  EventCount freed_;
  std::atomic<std::uintptr_t> deferred_for_{0};
  siginfo_t deferred_{};
};

// Holds a Lock, if it could be had in time. A deadline of 0 does not wait.
class TimedGuard {
 public:
  TimedGuard(Lock& lock, Nanoseconds deadline) : lock_(lock), held_(lock.lock_until(deadline)) {}
  TimedGuard(const TimedGuard&) = delete;
  TimedGuard& operator=(const TimedGuard&) = delete;
  ~TimedGuard() {
    if (held_) lock_.unlock();
  }

  explicit operator bool() const { return held_; }

 private:
  Lock& lock_;
  const bool held_;
};

}  // namespace hybridlog::core
