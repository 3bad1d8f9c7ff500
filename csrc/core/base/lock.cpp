#include "core/base/lock.h"

#include <hybridlog/detail/abi/abi.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace hybridlog::core {

void EventCount::notify() {
  count_.fetch_add(1);
  syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void EventCount::wait(std::uint32_t seen, Nanoseconds deadline) {
  const timespec until{deadline / kSecond, deadline % kSecond};
  syscall(SYS_futex, &count_, FUTEX_WAIT_BITSET_PRIVATE, seen,
          deadline == kNever ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
}

bool Lock::lock_until(Nanoseconds deadline) {
  const auto take = [this] {
    std::uintptr_t nobody = 0;
    return holder_.compare_exchange_strong(nobody, abi::thread_pointer());
  };
  if (take()) return true;
  // All sequentially consistent: unlock() sees this waiter, or this waiter sees the lock free.
  waiters_.fetch_add(1);
  bool taken = false;
  while (true) {
    const std::uint32_t seen = freed_.count();
    taken = take();
    if (taken || monotonic_now() >= deadline) break;
    freed_.wait(seen, deadline);
  }
  waiters_.fetch_sub(1);
  return taken;
}

void Lock::unlock() {
  holder_.store(0);
  if (waiters_.load() != 0) freed_.notify();
  if (deferred_for_.load(std::memory_order_relaxed) != abi::thread_pointer()) return;
  siginfo_t signal = deferred_;
  deferred_for_.store(0);
  // Unlike raise(), this keeps the sender, which torch's workers look at.
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), signal.si_signo, &signal) !=
      0) {
    raise(signal.si_signo);
  }
}

bool Lock::held_by_this_thread() const { return holder_.load() == abi::thread_pointer(); }

bool Lock::defer(const siginfo_t& signal) {
  if (deferred_for_.load() != 0) return false;
  deferred_ = signal;
  deferred_for_.store(abi::thread_pointer());
  return true;
}

}  // namespace hybridlog::core
