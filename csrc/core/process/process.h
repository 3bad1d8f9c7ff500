// The one core of a process, from the library's loading through forks to exit.
#pragma once

#include <atomic>

#include "core/environment/environment.h"
#include "core/evidence/evidence.h"
#include "core/evidence/exit_timer.h"
#include "core/evidence/watcher.h"
#include "core/pipeline/mirror.h"
#include "core/pipeline/pipeline.h"

namespace hybridlog::core {

// Never destroyed: threads and static destructors log until the very end.
class Process {
 public:
  static Process& get();

  // A forked child keeps these.
  const Environment environment = read_environment();
  Registry registry;
  Mirror mirror;
  Sinks sinks;

  Pipeline& pipeline() { return *pipeline_; }
  Evidence& evidence() { return *evidence_; }
  Watcher& watcher() { return *watcher_; }
  ExitTimer& exit_timer() { return *exit_timer_; }

  // A capture registers here, to give descriptors 1 and 2 back before the process ends. A signal
  // handler calls before_fatal_signal.
  std::atomic<void (*)(bool failing)> before_exit{[](bool) {}};
  std::atomic<void (*)(bool failing)> before_fatal_signal{[](bool) {}};
  std::atomic<bool> has_captured_output{false};  // at any time

  // Prints what was wrong with the environment, unless Python has taken that over.
  void report_problems_once();
  void leave_problems_to_python() { problems_reported_.store(true); }

  // Writes out all that waits, and the `end` event. Only the first call does anything.
  void finish(int status, Nanoseconds deadline = kNever);

 private:
  Process();
  void make_parts();
  void reset_after_fork();

  const bool use_counter_;
  // These are replaced only in a forked child, which has one thread.
  Pipeline* pipeline_ = nullptr;
  Evidence* evidence_ = nullptr;
  Watcher* watcher_ = nullptr;
  ExitTimer* exit_timer_ = nullptr;
  std::atomic<bool> problems_reported_{false};
  std::atomic<bool> finished_{false};
};

inline Registry& registry() { return Process::get().registry; }
inline Mirror& mirror() { return Process::get().mirror; }
inline Pipeline& pipeline() { return Process::get().pipeline(); }
inline Consumer& consumer() { return pipeline().consumer; }
inline Evidence& evidence() { return Process::get().evidence(); }
inline Watcher& watcher() { return Process::get().watcher(); }

}  // namespace hybridlog::core
