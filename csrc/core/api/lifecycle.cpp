#include <unistd.h>

#include "core/api/parts.h"
#include "core/base/signal_stack.h"
#include "core/signals/held_output.h"
#include "core/signals/signals.h"

namespace hybridlog::core {
namespace {

class CoreLifecycle final : public Lifecycle {
 public:
  Environment environment() override {
    Process::get().leave_problems_to_python();
    return read_environment();
  }

  Levels parse_levels(std::string_view text, std::vector<std::string>& rejected) override {
    return core::parse_levels(text, rejected);
  }

  void attach(const PythonHooks* hooks) override {
    change([hooks] { mirror().python.store(hooks); });
    also_catch_termination(false);
  }

  void set_main_thread() override {
    mirror().main_thread.store(pthread_self());
    if (Producer* producer = pipeline().rings.producers.current()) producer->arm_on_return();
  }

  void stop_drain() override { pipeline().stop_drain(); }
  bool stop_delivery() override { return pipeline().stop_delivery(); }
  void resume_polling() override {
    if (!pipeline().devices.are_polled()) return;
    pipeline().wake_drain();
    watcher().resume();
  }

  void detach() override {
    const TimedGuard as_consumer(consumer().lock(), monotonic_now() + (2 * kSecond));
    if (as_consumer) consumer().rescue(monotonic_now() + (60 * kSecond));
    mirror().lose_python();
  }

  // The caller may be stuck on a disk by then, or waiting for the GIL.
  void set_exit_alarm(int status) override {
    exit_began_at_.store(monotonic_now());
    is_exiting_.store(true);
    const Nanoseconds deadline = exit_began_at_.load() + (1900 * kMillisecond);
    auto* alarm = new ServiceThread("hybridlog-exit", [=] {
      while (monotonic_now() < deadline) sleep_for(10 * kMillisecond);
      if (is_exiting_.load()) _exit(status);
    });
    alarm->wake();
  }

  void exit_hastily(int status, bool waits_for_python) override {
    const Nanoseconds start = exit_began_at_.load();
    end_output_capture(status != 0);
    const Nanoseconds deadline = start + kSecond;
    // The second round is for the report of drops, which may need the room that the first makes.
    for (bool again = waits_for_python; again;) {
      again = pipeline().catch_up(deadline, kSecond) && pipeline().wake_delivery() &&
              pipeline().wait_for_python(deadline, kSecond);
      const TimedGuard as_consumer(consumer().lock(), deadline);
      again = again && as_consumer && monotonic_now() < deadline && consumer().report_drops();
    }
    Process::get().finish(status, start + (1700 * kMillisecond));
  }

  void cancel_exit() override { is_exiting_.store(false); }

  void catch_termination(bool now) override {
    also_catch_termination(true);
    if (!now || !Process::get().environment.handle_signals) return;
    if (pthread_self() == mirror().main_thread.load()) add_signal_stack();
    catch_crashes();
  }

  void catch_signals_again(bool others_are_fatal) override {
    if (others_are_fatal) note_fatal_handlers();
    core::catch_signals_again();
  }

  void keep_signal_handlers_in_front() override { core::keep_signal_handlers_in_front(); }

  void show_held_output_at_crash(int real_stderr, int log) override {
    core::show_held_output_at_crash(real_stderr, log);
  }

 private:
  std::atomic<Nanoseconds> exit_began_at_{0};
  std::atomic<bool> is_exiting_{false};
};

}  // namespace

Lifecycle& make_lifecycle() { return *new CoreLifecycle; }

}  // namespace hybridlog::core
