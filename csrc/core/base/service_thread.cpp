#include "core/base/service_thread.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "core/base/config_mutex.h"

namespace hybridlog::core {

ServiceThread::ServiceThread(const char* name, std::function<void()> body)
    : name_(name), body_(std::move(body)) {}

void* ServiceThread::run(void* self) {
  auto& thread = *static_cast<ServiceThread*>(self);
  pthread_setname_np(pthread_self(), thread.name_);
  thread.kernel_id_.store(static_cast<int>(syscall(SYS_gettid)));
  thread.body_();
  thread.stop_.store(Stop::Accepted);  // orders this thread's work before the stopper's
  return nullptr;
}

bool ServiceThread::start() {
  // The new thread inherits this mask. A fault must still reach its handler.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  // Not during a fork. glibc frees the thread-local blocks of the stack that it reuses, and a child
  // that was forked in the middle of that frees them again.
  const std::lock_guard no_fork(config_mutex);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, run, this) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

bool ServiceThread::wake_slowly() {
  const State before = state_.exchange(State::Running);
  if (before == State::Parked) wakeup_.notify();
  if (before != State::Stopped || start()) return true;
  state_.store(State::Stopped);
  return false;
}

bool ServiceThread::stopping() {
  Stop seen = Stop::Asked;
  return stop_.compare_exchange_strong(seen, Stop::Accepted) || seen == Stop::Accepted;
}

void ServiceThread::sleep(Nanoseconds time) {
  const std::uint32_t seen = wakeup_.count();
  if (!stopping() && !is_interrupted_.load()) wakeup_.wait(seen, monotonic_now() + time);
  is_interrupted_.store(false);
}

void ServiceThread::park(const std::function<bool()>& is_idle) {
  std::uint32_t seen = wakeup_.count();
  State parking = State::Parking;
  state_.store(parking);
  if (is_idle() && state_.compare_exchange_strong(parking, State::Parked)) {
    while (state_.load() == State::Parked && !stopping()) {
      wakeup_.wait(seen, kNever);
      seen = wakeup_.count();
    }
  }
  state_.store(State::Running);
}

bool ServiceThread::stop(Nanoseconds deadline) {
  if (kernel_id_.load() == syscall(SYS_gettid)) return false;
  const std::lock_guard guard(stopper_);
  if (state_.load() == State::Stopped) return true;
  stop_.store(Stop::Asked);
  wakeup_.notify();
  // pthread_join() returns a moment before the thread leaves the count that CPython warns by.
  const auto is_gone = [this] {
    return stop_.load() == Stop::Accepted &&
           syscall(SYS_tgkill, getpid(), kernel_id_.load(), 0) != 0;
  };
  while (!is_gone()) {
    Stop asked = Stop::Asked;
    const bool never_started = state_.load() == State::Stopped;
    if ((never_started || monotonic_now() >= deadline) &&
        stop_.compare_exchange_strong(asked, Stop::NotAsked)) {
      return never_started;
    }
    sleep_for(kMillisecond / 20);
  }
  stop_.exchange(Stop::NotAsked);
  kernel_id_.store(0);
  state_.store(State::Stopped);
  return true;
}

}  // namespace hybridlog::core
