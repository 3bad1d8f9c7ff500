#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "core/base/lock.h"

namespace hybridlog::core {

// A thread of ours. It starts at first need, takes no signals, sleeps without a timer when it has
// nothing to do, and can be stopped before a fork, after which it starts again at need.
//
// Every access to the state is sequentially consistent: whoever adds work and then calls wake()
// either finds the thread parking, or has that work seen by the last check in park().
class ServiceThread {
 public:
  // `body` returns once stopping() is true.
  ServiceThread(const char* name, std::function<void()> body);

  // Any thread that holds no config_mutex. Waits only to start the thread. False if no thread could
  // be started.
  bool wake() { return is_at_work() || wake_slowly(); }
  // Cuts its sleep() short, or else the next one.
  void interrupt_sleep() {
    is_interrupted_.store(true);
    wakeup_.notify();
  }
  // True until its last check in park() has found nothing.
  bool is_running() const {
    const State state = state_.load();
    return state == State::Running || state == State::Parking;
  }
  // The same, but false during that check.
  bool is_at_work() const { return state_.load() == State::Running; }
  // Returns once the kernel no longer counts the thread; false, at the deadline, if it is stuck.
  // Work made meanwhile may have had its wake() ignored, so look for it afterwards.
  bool stop(Nanoseconds deadline);

  // These are for the thread itself.
  bool stopping();
  void sleep(Nanoseconds time);
  // Sleeps until wake(), unless `is_idle()` fails once others can see that it is about to.
  void park(const std::function<bool()>& is_idle);

 private:
  enum class State : std::uint8_t { Stopped, Running, Parking, Parked };
  enum class Stop : std::uint8_t { NotAsked, Asked, Accepted };

  static void* run(void* self);
  bool wake_slowly();
  bool start();

  const char* const name_;
  const std::function<void()> body_;
  std::atomic<State> state_{State::Stopped};
  std::atomic<Stop> stop_{Stop::NotAsked};
  std::atomic<int> kernel_id_{0};
  std::atomic<bool> is_interrupted_{false};
  EventCount wakeup_;
  std::mutex stopper_;
};

}  // namespace hybridlog::core
