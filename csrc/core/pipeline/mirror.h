// What Python has told the core about the process. A forked child keeps all of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "core/base/clock.h"
#include "core/pipeline/activity.h"
#include "core/registry/levels.h"
#include "core/stacks/python_stacks.h"

namespace hybridlog::core {

// The kernel's id and threading.get_ident(). A green thread has the first of another thread.
using ThreadId = std::pair<int, std::uint64_t>;

// How the core reaches Python.
struct PythonHooks {
  // After a thread's first record since the drain parked. And, with true, after the main thread's
  // first since Delivery::arm_on_return() that is due as the call returns.
  void (*thread_logged)(bool is_due_on_return);
  // For the delivery thread. has_work() never waits, and the other two take the GIL.
  bool (*has_work)();
  void (*deliver)();
  void (*leave_interpreter)();
  // Whether something on a record's route may have been patched since the core was last told. If
  // so, Python sees every record. Safe in a signal handler.
  bool (*may_have_changed)();
  // Whether a signal handler is the interpreter's own.
  bool (*is_python_handler)(const void* handler);
  // For the watcher. It never waits: the answer comes through EvidenceControl, if the GIL can be
  // had.
  void (*look_at_collectives)(bool in_detail);
  const PythonStacks* stacks;
  // On the thread that has called Logger::set_level(). It never waits.
  void (*level_was_set)();
  // Has Python look at what may_have_changed() reports: on this thread if it holds the GIL, and
  // else on the delivery thread. It never waits.
  void (*ask_about_patches)() = [] {};
};

// A change of configuration that waits until the records from before it have been routed.
struct Postponed {
  std::uint64_t ticks;
  std::function<void()> apply;  // may be empty
};

// Changes need both the consumer's lock and config_mutex; reading needs either, or neither for the
// atomics.
struct Mirror {
  std::atomic<const PythonHooks*> python{nullptr};
  std::atomic<std::uint64_t> main_thread{0};
  bool is_synchronous = false;  // HYBRIDLOG_SYNC
  std::uint64_t changes_made = 0;
  std::atomic<bool> all_screened{false};  // by a custom record factory or logger class
  // A line that the core writes to descriptor 2, for want of a handler, would get past that mask.
  std::atomic<bool> stderr_has_mask{false};
  // False in a forked child until it has written its own `start`, so that it ends no one else's.
  std::atomic<bool> writes_events{false};
  Activity activity;  // under the consumer's lock alone

  // How long exit waits for a pipe's reader that pauses. It is short once Ctrl-C has ended such a
  // wait.
  std::atomic<Nanoseconds> exit_timeout{kNever};

  std::atomic<int> rank{0};
  std::string context;  // encoded fields, the rank's among them
  std::atomic<std::uint64_t> context_version{0};
  std::string process_name = "MainProcess";
  double started = 0;
  std::map<int, std::string> level_names{kLevelNames.begin(), kLevelNames.end()};

  // Python's names for its threads, under config_mutex alone.
  std::map<ThreadId, std::string> thread_names;

  // Under config_mutex alone. The counters are totals since the start.
  std::deque<Postponed> postponed;
  std::atomic<std::uint64_t> changes_postponed{0};
  std::atomic<std::uint64_t> changes_applied{0};

  // Whether Python must see every record first. Safe in a signal handler.
  bool screens_all() const {
    const PythonHooks* hooks = python.load();
    return all_screened || (hooks != nullptr && hooks->may_have_changed());
  }
  // From now on nobody will follow a patch, so one that may have been made is taken to be there.
  void lose_python() {
    all_screened = screens_all();
    python.store(nullptr);
  }
  bool has_postponed() const { return changes_applied.load() != changes_postponed.load(); }
};

}  // namespace hybridlog::core
