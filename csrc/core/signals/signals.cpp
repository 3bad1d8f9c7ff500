#include "core/signals/signals.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "core/base/calendar.h"
#include "core/base/config_mutex.h"
#include "core/base/signal_stack.h"
#include "core/process/process.h"
#include "core/signals/held_output.h"
#include "core/signals/signal_event.h"

namespace hybridlog::core {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);
using Action = struct sigaction;

enum class Kind : std::uint8_t { Crash, Termination, OtherEnding };

struct Caught {
  int number;
  std::string_view name;
  Kind kind;
};
constexpr std::array<Caught, 11> kSignals{{{SIGSEGV, "SIGSEGV", Kind::Crash},
                                           {SIGBUS, "SIGBUS", Kind::Crash},
                                           {SIGFPE, "SIGFPE", Kind::Crash},
                                           {SIGILL, "SIGILL", Kind::Crash},
                                           {SIGABRT, "SIGABRT", Kind::Crash},
                                           {SIGTERM, "SIGTERM", Kind::Termination},
                                           {SIGHUP, "SIGHUP", Kind::OtherEnding},
                                           {SIGQUIT, "SIGQUIT", Kind::OtherEnding},
                                           {SIGUSR1, "SIGUSR1", Kind::OtherEnding},
                                           {SIGUSR2, "SIGUSR2", Kind::OtherEnding},
                                           {SIGXCPU, "SIGXCPU", Kind::OtherEnding}}};

// A handler that replaced ours may chain to it. If we then went in front again with the same
// function, the two would call each other for ever; so each time has a function of its own.
constexpr std::size_t kGenerations = 12;
constexpr std::size_t kGenerationsForWatcher = 6;  // the rest are kept for setup() and workers

// What happens to the process once the handler that ours replaced has run.
enum class Outcome : std::uint8_t {
  Ends,
  GoesOn,   // no crash, and it has a handler written in Python
  Unknown,  // a fault with another library's handler, which may recover from it, as a JVM does
};

struct Earlier {
  Action action;
  Outcome outcome;
  std::atomic<bool> has_run;
};

// Under config_mutex; an earlier action is stored before the handler that reads it is installed.
std::array<std::array<Earlier, kGenerations>, kSignals.size()> earlier_actions;
std::array<std::size_t, kSignals.size()> generations_used;
std::array<Handler, kSignals.size()> fatal_handlers;
bool wants_termination = false;
bool goes_before_native_termination = false;
bool wants_other_endings = false;
std::atomic<bool> is_catching{false};

std::size_t index_of(int number) {
  const auto matches = [&](const Caught& caught) { return caught.number == number; };
  return static_cast<std::size_t>(std::find_if(kSignals.begin(), kSignals.end(), matches) -
                                  kSignals.begin());
}

bool is_crash(int number) { return kSignals[index_of(number)].kind == Kind::Crash; }

// The handler acts as the consumer, which needs no malloc and no thread that may not exist.
template <class Work>
void as_consumer(Nanoseconds deadline, const Work& work) {
  const TimedGuard guard(consumer().lock(), deadline);
  if (!guard) return;
  const FrozenTimeZone frozen;
  work();
}

Lock* lock_held_by_this_thread() {
  if (consumer().lock().held_by_this_thread()) return &consumer().lock();
  return pipeline().queue.reading().held_by_this_thread() ? &pipeline().queue.reading() : nullptr;
}

// That a native handler of a signal other than a crash ends the process is only a guess.
SignalEvent::Fate fate_of(Outcome outcome, bool is_last) {
  if (is_last) return SignalEvent::Fate::Dies;
  return outcome == Outcome::GoesOn ? SignalEvent::Fate::Survives : SignalEvent::Fate::Unknown;
}

void write_pending(const siginfo_t& signal, const ucontext_t& context, Outcome outcome,
                   bool is_last) {
  const Nanoseconds start = monotonic_now();
  const Nanoseconds deadline = start + (1900 * kMillisecond);
  const bool is_termination = !is_crash(signal.si_signo);
  SignalEvent event(kSignals[index_of(signal.si_signo)].name, signal, context, !is_termination,
                    fate_of(outcome, is_last));
  if (outcome == Outcome::Ends) {
    as_consumer(start + kSecond, [&] {
      consumer().overdue_lines().finish_lines_in_hand(monotonic_now() + (kSecond / 10));
    });
  }
  if (is_termination || outcome == Outcome::Unknown) {
    // Nothing in here would be wrong if the process went on.
    as_consumer(start + kSecond, [&] {
      consumer().pass_unchanged(start + (kSecond / 2));
      if (outcome != Outcome::GoesOn) consumer().overdue_lines().write_now();
      if (is_termination) event.write(outcome == Outcome::Ends);
      if (outcome == Outcome::Unknown) event.put_in_status_file();
    });
    if (outcome == Outcome::GoesOn) return;
    // Python's own handlers are where the records belong: give them a moment.
    pipeline().wait_for_python(start + kSecond, is_termination ? kSecond / 2 : kSecond / 10);
  }
  if (outcome == Outcome::Unknown) {
    // Its handler may not return. Lines that show twice are better than lost ones, but a fault on a
    // page that was protected on purpose is no reason for either.
    const bool is_protected = signal.si_signo == SIGSEGV && signal.si_code == SEGV_ACCERR;
    if (!is_protected) as_consumer(deadline, [&] { consumer().show_queue(deadline); });
    return;
  }
  as_consumer(deadline, [&] {
    pipeline().queue.refuses_new_lines.store(true);
    consumer().overdue_lines().finish_lines_in_hand(monotonic_now() + (kSecond / 10));
    consumer().rescue(deadline - (100 * kMillisecond));
    event.write(true);
    while (!pipeline().writer.all_written() && monotonic_now() < deadline) {
      sleep_for(kMillisecond);
      consumer().write_sinks();
    }
  });
}

void prepare_for(const siginfo_t& signal, void* context, Outcome outcome, bool is_last) {
  const int saved_errno = errno;
  on_large_stack([&] {
    if (is_last) Process::get().before_fatal_signal.load()(is_crash(signal.si_signo));
    if (lock_held_by_this_thread() == nullptr)
      write_pending(signal, *static_cast<ucontext_t*>(context), outcome, is_last);
    if (outcome == Outcome::Ends) show_held_output();
  });
  errno = saved_errno;
}

// Does what the kernel would have done without us.
void chain(const Action& earlier, int number, siginfo_t* signal, void* context) {
  const bool is_fault = signal->si_code > 0 && is_crash(number) && number != SIGABRT &&
                        !(number == SIGBUS && signal->si_code == BUS_MCEERR_AO);
  if (earlier.sa_handler == SIG_DFL) {
    std::signal(number, SIG_DFL);
    // A fault happens again on return, which leaves the core dump as it would have been.
    if (!is_fault || signal->si_code == SI_KERNEL) raise(number);
    return;
  }
  sigset_t blocked = earlier.sa_mask;
  for (int other = 1; other < NSIG; ++other) {
    if (sigismember(&static_cast<ucontext_t*>(context)->uc_sigmask, other) == 1) {
      sigaddset(&blocked, other);
    }
  }
  if ((earlier.sa_flags & SA_NODEFER) == 0) sigaddset(&blocked, number);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(number, signal, context);
  } else {
    earlier.sa_handler(number);
  }
}

// A handler that does not recover from a signal steps aside, and lets it happen again.
bool will_end(const Action& earlier, const Action& before, const siginfo_t& signal) {
  Action now{};
  sigaction(signal.si_signo, nullptr, &now);
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, signal.si_signo) == 1 ||
         (now.sa_handler != before.sa_handler && now.sa_handler != earlier.sa_handler);
}

// A later handler chains to the one that it replaced, unless that is SIG_DFL. Without ours there,
// it would not have ended the process.
bool is_called_by_later_handler(Handler own, int number) {
  Action now{};
  sigaction(number, nullptr, &now);
  return now.sa_sigaction != own && now.sa_handler != SIG_DFL;
}

void handle(Handler own, Earlier& earlier, int number, siginfo_t* signal, void* context) {
  if (!is_crash(number) && earlier.action.sa_handler == SIG_DFL &&
      is_called_by_later_handler(own, number)) {
    if (number == SIGTERM) prepare_for(*signal, context, Outcome::GoesOn, false);
    return;
  }
  Lock* held = is_crash(number) ? nullptr : lock_held_by_this_thread();
  if (held != nullptr && held->defer(*signal)) return;
  const bool has_run = earlier.has_run.exchange(true);
  Action action = earlier.action;
  // We stay in the place of a handler that asked to run only once, so the next signal finds us.
  if (has_run && (action.sa_flags & SA_RESETHAND) != 0) action.sa_handler = SIG_DFL;
  const Outcome outcome = action.sa_handler == SIG_DFL ? Outcome::Ends : earlier.outcome;
  if (outcome != Outcome::Unknown) {
    prepare_for(*signal, context, outcome, is_crash(number) || action.sa_handler == SIG_DFL);
    return chain(action, number, signal, context);
  }
  // It may end the process without returning. One that has run before has shown that it recovers.
  if (!has_run) prepare_for(*signal, context, Outcome::Unknown, false);
  Action before{};
  sigaction(number, nullptr, &before);
  chain(action, number, signal, context);
  if (will_end(action, before, *signal)) prepare_for(*signal, context, Outcome::Ends, true);
}

// A handler that chains by calling may pass no siginfo or context. And the kernel fills in no
// siginfo once C's signal() has put us back.
template <std::size_t Generation>
void handler(int number, siginfo_t* signal, void* context) {
  siginfo_t bare{};
  bare.si_signo = number;
  static ucontext_t nothing_blocked{};
  handle(handler<Generation>, earlier_actions[index_of(number)][Generation], number,
         signal != nullptr && signal->si_signo == number ? signal : &bare,
         context != nullptr ? context : &nothing_blocked);
}

template <std::size_t... Generation>
constexpr std::array<Handler, kGenerations> handlers(std::index_sequence<Generation...> /*all*/) {
  return {handler<Generation>...};
}
constexpr auto kHandlers = handlers(std::make_index_sequence<kGenerations>());

bool is_interpreters(const Action& action) {
  const PythonHooks* python = mirror().python.load();
  return python != nullptr && python->is_python_handler(reinterpret_cast<void*>(action.sa_handler));
}

// A handler needs SA_NODEFER to pass the signal on, which is what faulthandler's does.
bool is_written_in_python(const Action& action) {
  return is_interpreters(action) && (action.sa_flags & SA_NODEFER) == 0;
}

Outcome outcome_of(const Action& earlier, std::size_t index) {
  if (kSignals[index].kind != Kind::Crash)
    return is_written_in_python(earlier) ? Outcome::GoesOn : Outcome::Ends;
  // abort() raises the signal again, and the interpreter recovers from no fault.
  const bool ends = earlier.sa_handler == SIG_DFL || kSignals[index].number == SIGABRT ||
                    is_interpreters(earlier) || earlier.sa_sigaction == fatal_handlers[index];
  return ends ? Outcome::Ends : Outcome::Unknown;
}

// The generation that is to stand in front of `earlier`; `most` if there is none left.
std::size_t generation_for(const Action& earlier, Outcome outcome, std::size_t index,
                           std::size_t most) {
  auto& generations = earlier_actions[index];
  // faulthandler does chain, but it puts the earlier handler back before it can be enabled again.
  const bool never_chains = earlier.sa_handler == SIG_DFL || is_interpreters(earlier);
  for (std::size_t old = 0; old < generations_used[index]; ++old) {
    Earlier& kept = generations[old];
    if (kept.action.sa_handler != earlier.sa_handler) continue;
    if (never_chains && kept.action.sa_flags == earlier.sa_flags) return old;
    if (never_chains) continue;
    // It has installed itself again, and may now chain to the one of ours that chains to it.
    kept.action = old > 0 ? generations[old - 1].action : Action{};
    kept.outcome = old > 0 ? generations[old - 1].outcome : Outcome::Ends;
  }
  if (generations_used[index] >= most) return most;
  Earlier& kept = generations[generations_used[index]];
  kept.action = earlier;
  kept.outcome = outcome;
  return generations_used[index]++;
}

void install(std::size_t index, bool is_for_watcher) {
  const auto [number, name, kind] = kSignals[index];
  Action earlier{};
  sigaction(number, nullptr, &earlier);
  const bool is_ours = std::count(kHandlers.begin(), kHandlers.end(), earlier.sa_sigaction) != 0;
  if (is_ours && (earlier.sa_flags & SA_SIGINFO) == 0) {
    earlier.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigfillset(&earlier.sa_mask);
    sigaction(number, &earlier, nullptr);
  }
  if (is_ours || earlier.sa_handler == SIG_IGN) return;
  // With a handler written in Python, the program may mean to survive a SIGABRT that is sent.
  if (is_for_watcher && kind == Kind::Crash && is_written_in_python(earlier)) return;
  const Outcome outcome = outcome_of(earlier, index);
  // We cannot know what a native handler does with these. And the first process of a container is
  // spared the signals that it has no handler for.
  const bool is_plain = earlier.sa_handler == SIG_DFL ? getpid() != 1 : outcome == Outcome::GoesOn;
  const bool takes_any = kind == Kind::Crash || (kind == Kind::Termination && !is_for_watcher &&
                                                 goes_before_native_termination);
  if (!is_plain && !takes_any) return;
  const std::size_t most = is_for_watcher ? kGenerationsForWatcher : kGenerations;
  const std::size_t generation = generation_for(earlier, outcome, index, most);
  if (generation == most) return;
  Action ours{};
  ours.sa_sigaction = kHandlers[generation];
  // Python's handlers rely on system calls being interrupted.
  const int restart = earlier.sa_handler == SIG_DFL ? SA_RESTART : earlier.sa_flags & SA_RESTART;
  // One that recovers keeps the stack that it chose.
  const int stack = outcome == Outcome::Unknown ? earlier.sa_flags & SA_ONSTACK : SA_ONSTACK;
  ours.sa_flags = SA_SIGINFO | stack | restart;
  sigfillset(&ours.sa_mask);
  Action replaced{};
  sigaction(number, &ours, &replaced);
  // Another thread has been quicker.
  if (replaced.sa_handler != earlier.sa_handler) sigaction(number, &replaced, nullptr);
}

void install_all(bool crashes, bool is_for_watcher = false) {
  if (!Process::get().environment.handle_signals) return;
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    const std::array is_wanted{crashes, wants_termination, wants_other_endings};
    if (is_wanted[static_cast<std::size_t>(kSignals[index].kind)]) install(index, is_for_watcher);
  }
}

}  // namespace

void catch_crashes() {
  if (is_catching.load()) return;
  const std::lock_guard guard(config_mutex);
  if (is_catching.load()) return;
  install_all(true);
  is_catching.store(true);
}

void also_catch_termination(bool before_native_handler) {
  const std::lock_guard guard(config_mutex);
  goes_before_native_termination |= before_native_handler;
  wants_termination = true;
  if (is_catching.load()) install_all(false);
}

void also_catch_other_endings() {
  const std::lock_guard guard(config_mutex);
  wants_other_endings = true;
  if (is_catching.load()) install_all(false, true);
}

void keep_signal_handlers_in_front() {
  const std::lock_guard guard(config_mutex);
  if (is_catching.load()) install_all(true, true);
}

void catch_signals_again() {
  const std::lock_guard guard(config_mutex);
  if (is_catching.load()) install_all(true);
}

void note_fatal_handlers() {
  const std::lock_guard guard(config_mutex);
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    Action now{};
    sigaction(kSignals[index].number, nullptr, &now);
    fatal_handlers[index] = now.sa_sigaction;
  }
}

}  // namespace hybridlog::core
