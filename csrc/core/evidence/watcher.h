// Our third thread. It looks at the process twice a second, and records its progress and stalls.
// In between it samples. It never takes the GIL, and calls malloc only when its settings change.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/base/service_thread.h"
#include "core/evidence/evidence.h"
#include "core/evidence/memory_gauge.h"
#include "core/layout/json.h"

namespace hybridlog::core {

struct WatcherSettings {
  // The rank's status file. A worker only reads it, and takes stacks only while it shows a stall.
  std::string status_path;
  bool is_worker = false;
  Nanoseconds stall = kNever;
  MemoryGroup memory;
  std::string samples_path;           // empty for no sampling
  std::string id;                     // of the process, as in the status file's name
  void (*after_each_look)() = [] {};  // on the watcher's thread, and not in a worker
};

// Any thread that holds no config_mutex may call the public methods.
class Watcher {
 public:
  Watcher(Pipeline& pipeline, const Mirror& mirror, Evidence& evidence);

  // Pass std::nullopt to stop watching.
  void watch(std::optional<WatcherSettings> settings);
  // It pauses only inside fork(), since the hooks that Python runs before that may hang.
  void expect_fork() { forking_thread_.store(pthread_self()); }
  void pause_if_fork_is_expected();
  void pause();
  // Only one load if the watcher is not paused.
  void resume() {
    if (is_paused_.load(std::memory_order_relaxed) && is_paused_.exchange(false) && !thread_.wake())
      is_paused_.store(true);
  }
  // At exit: the first under the consumer's lock, and the second deletes the status file.
  void add_no_more_events() { is_wanted_.store(false); }
  void end();
  // In a forked child.
  void abandon() { close_files(); }

  // `count` is how many collectives the process has entered so far.
  void count_collectives(std::uint64_t count) { collectives_.store(count); }
  void show_beside_stall(StatusFile::Part part, std::string_view line);
  // These two are safe in a signal handler.
  void show_fault_for_a_while(std::string_view line);
  bool is_in_worker() const { return is_in_worker_.load(); }

 private:
  // Only their changes mean anything.
  struct Counters {
    std::uint64_t context = 0;  // and the count of optimizer steps
    std::uint64_t main = 0;     // steps, collectives, events and the main thread's records
    std::uint64_t all = 0;      // those, and whatever the other threads log or set
    bool has_had_main = false;  // events aside. Until then, all of it is progress
  };

  // The time since something last happened. A stall is due each time that it has doubled.
  struct IdleTimer {
    Nanoseconds since = 0;
    Nanoseconds next_stall = 0;

    bool take_due(Nanoseconds now);
  };

  enum class RankState : std::uint8_t { Moves, StalledButLogs, Stalled };

  template <class Work>
  bool with_consumer_lock(const Work& work);
  void ask_for_collectives(bool in_detail) const;
  bool stop();
  void run();
  void ask_about_patches() const;
  void take_settings();
  void close_files();
  void sample();
  void write_samples();
  std::optional<Counters> read_counters();
  void look(Nanoseconds now);
  bool is_stall_due(Nanoseconds now);
  RankState read_rank_state();
  void begin_event(std::string_view name, Nanoseconds now);
  void record_stall(Nanoseconds now);
  void withdraw_texts();
  bool restore_status_file(Nanoseconds now, bool has_moved);
  void record_progress(Nanoseconds now, bool has_new_context, bool is_after_stall,
                       bool is_restored);
  Event progress_event(Nanoseconds now);
  void renew_without_consumer(Nanoseconds now);

  Pipeline& pipeline_;
  const Mirror& mirror_;
  Evidence& evidence_;
  ServiceThread thread_;
  std::optional<WatcherSettings> wanted_;  // under config_mutex
  std::atomic<bool> has_new_settings_{false};
  std::atomic<bool> is_wanted_{false};
  std::atomic<bool> is_paused_{false};
  std::atomic<pthread_t> forking_thread_{0};
  std::atomic<bool> is_in_worker_{false};
  std::atomic<bool> is_stalled_{false};
  std::atomic<std::uint64_t> collectives_{0};
  std::atomic<Nanoseconds> fault_shown_until_{kNever};

  // The rest is the thread's own.
  std::optional<WatcherSettings> settings_;
  MemoryGauge gauge_;
  std::unique_ptr<Sampler> sampler_;  // large, so made only if it is needed
  KnownDescriptor ranks_status_;
  Nanoseconds began_at_ = 0;
  Nanoseconds next_look_ = 0;
  Nanoseconds next_count_ = 0;  // of collectives
  std::optional<Counters> counters_;
  IdleTimer idle_;
  // Of all threads. If the real work is another thread's, this one tells when that hangs.
  IdleTimer quiet_;
  bool has_seen_rank_move_ = false;  // in a worker
  bool is_stall_in_file_ = false;
  Nanoseconds status_written_at_ = 0;
  Nanoseconds status_missing_since_ = kNever;
  std::uint64_t memory_in_status_ = 0;
  std::uint64_t memory_in_file_ = 0;
  bool is_context_in_file_ = true;
  // While the status file has the texts of exceptions: those stacks, and the stall without them.
  Buffer stacks_with_texts_;
  Buffer stall_without_texts_;
  Buffer progress_;  // the status file's line
  JsonLayout layout_;
  Buffer json_;
  Buffer line_;
};

}  // namespace hybridlog::core
