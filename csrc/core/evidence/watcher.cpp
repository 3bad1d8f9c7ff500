#include "core/evidence/watcher.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/base/kernel_files.h"
#include "core/format/numbers.h"
#include "core/stacks/exception_texts.h"

namespace hybridlog::core {
namespace {

using Part = StatusFile::Part;

constexpr Nanoseconds kLongestTick = kSecond / 2;
// A reader counts on 5 s, and a look may have to wait for a lock or for stacks.
constexpr Nanoseconds kStatusLifetime = 3500 * kMillisecond;
constexpr Nanoseconds kLongestWipe = 3 * kSecond;
constexpr Nanoseconds kStartUp = 5 * kSecond;  // in which growth of memory is not recorded

Nanoseconds tick_of(const WatcherSettings& settings) {
  return std::clamp(settings.stall / 4, kMillisecond / 2, kLongestTick);
}

bool differs_by_percent(std::uint64_t one, std::uint64_t other, std::uint64_t percent) {
  return (std::max(one, other) - std::min(one, other)) * 100 > other * percent;
}

void append_seconds(Buffer& json, Nanoseconds time) {
  append_decimal(json, time / kSecond);
  append_fraction(json, static_cast<std::uint32_t>(time % kSecond / kMillisecond), 3);
}

// As a pool's or a DataLoader's worker does when it has nothing to do. A task or a dataset that
// waits on a queue of its own has frames between the two. The main thread comes first.
bool waits_for_work(std::string_view stacks) {
  constexpr std::string_view kGet = R"(,"get"])";
  constexpr std::array<std::string_view, 3> kLoops{R"(,"_worker_loop"])",
                                                   R"(/multiprocessing/pool.py",)",
                                                   R"(/concurrent/futures/process.py",)"};
  std::string_view main = stacks.substr(0, stacks.find(R"("handling":)"));
  main = main.substr(0, main.find(R"(,"_bootstrap"])"));  // the rest is its parent's
  const std::size_t get = main.find(kGet, main.find(R"(/multiprocessing/queues.py",)"));
  if (get == std::string_view::npos) return false;
  const std::string_view callers = main.substr(get + kGet.size());
  std::size_t loop = std::string_view::npos;
  for (const std::string_view mark : kLoops) loop = std::min(loop, callers.find(mark));
  return loop == std::string_view::npos || loop < callers.find(R"("])");
}

}  // namespace

Watcher::Watcher(Pipeline& pipeline, const Mirror& mirror, Evidence& evidence)
    : pipeline_(pipeline),
      mirror_(mirror),
      evidence_(evidence),
      thread_("hybridlog-watch", [this] { run(); }) {}

// Our own line is written here, since the drain may be at rest and need not wake for one. Other
// lines are left to it: their disk may hang.
template <class Work>
bool Watcher::with_consumer_lock(const Work& work) {
  if (!pipeline_.consumer.lock().lock_until(monotonic_now() + kLongestTick)) return false;
  const bool is_wanted = is_wanted_.load();
  const bool has_other_lines = !pipeline_.writer.all_written();
  if (is_wanted) work();
  if (!has_other_lines) pipeline_.consumer.write_sinks();
  pipeline_.hand_over_and_unlock();
  return is_wanted;
}

void Watcher::ask_for_collectives(bool in_detail) const {
  if (const PythonHooks* python = mirror_.python.load()) python->look_at_collectives(in_detail);
}

// Until Python has looked at a patch, such as a tee around sys.stderr, a crash withholds values.
void Watcher::ask_about_patches() const {
  const PythonHooks* python = mirror_.python.load();
  if (python != nullptr && python->may_have_changed()) python->ask_about_patches();
}

void Watcher::watch(std::optional<WatcherSettings> settings) {
  is_in_worker_.store(settings && settings->is_worker);
  if (settings && settings->is_worker && settings->stall == kNever) settings.reset();
  const bool is_wanted = settings.has_value();
  evidence_.status.use(is_wanted && !settings->is_worker ? settings->status_path : "");
  {
    const std::lock_guard guard(config_mutex);
    wanted_ = std::move(settings);
  }
  has_new_settings_.store(true);
  is_wanted_.store(is_wanted);
  is_paused_.store(false);
  if (is_wanted) thread_.wake();
  thread_.interrupt_sleep();
}

// False if the disk hangs.
bool Watcher::stop() {
  evidence_.cut_snapshot_short();
  return !pipeline_.is_stuck() && thread_.stop(monotonic_now() + kLongestTick);
}

void Watcher::pause_if_fork_is_expected() {
  pthread_t self = pthread_self();
  if (forking_thread_.compare_exchange_strong(self, 0)) pause();
}

void Watcher::pause() {
  if (stop()) is_paused_.store(is_wanted_.load());
}

void Watcher::end() {
  is_wanted_.store(false);
  is_paused_.store(false);
  if (stop()) evidence_.status.use("");
}

void Watcher::show_beside_stall(Part part, std::string_view line) {
  if (is_stalled_.load()) evidence_.status.set(part, line);
}

void Watcher::show_fault_for_a_while(std::string_view line) {
  evidence_.status.set(Part::Signal, line);
  fault_shown_until_.store(monotonic_now() + kSecond);
}

void Watcher::run() {
  while (!thread_.stopping()) {
    if (has_new_settings_.exchange(false)) take_settings();
    const Nanoseconds now = monotonic_now();
    const Nanoseconds next_sample = sampler_ ? sampler_->due() : kNever;
    if (!settings_ || !is_wanted_.load()) {
      thread_.park([this] { return !has_new_settings_.load(); });
    } else if (now >= next_sample) {
      sample();
    } else if (now < next_look_) {
      // To wake costs more than to look, so a look waits a little for the next sample.
      const bool is_sample_next = next_sample <= next_look_ + (tick_of(*settings_) / 5);
      thread_.sleep((is_sample_next ? next_sample : next_look_) - now);
    } else {
      look(now);
      ask_about_patches();
      next_look_ = monotonic_now() + tick_of(*settings_);
    }
  }
  withdraw_texts();  // nobody will see whether they are still handled
  if (!is_wanted_.load()) write_samples();
}

void Watcher::sample() {
  const PythonHooks* python = mirror_.python.load();
  sampler_->act(python != nullptr ? python->stacks : nullptr, mirror_.main_thread.load());
  if (sampler_->has_enough_to_write()) write_samples();
}

// See restore_status_file() for a folder that is being wiped.
void Watcher::write_samples() {
  if (sampler_) sampler_->write(evidence_.status.presence() == StatusFile::Presence::There);
}

void Watcher::take_settings() {
  {
    const std::lock_guard guard(config_mutex);
    settings_ = wanted_;
  }
  write_samples();
  close_files();
  if (!settings_ || settings_->samples_path.empty()) {
    sampler_.reset();
  } else if (!sampler_ || !sampler_->has(settings_->samples_path, settings_->id)) {
    sampler_ =
        std::make_unique<Sampler>(evidence_.for_sampler, settings_->samples_path, settings_->id);
  }
  if (!settings_) return;
  began_at_ = monotonic_now();
  next_look_ = began_at_ + tick_of(*settings_);
  idle_ = quiet_ = {began_at_, settings_->stall};
  status_written_at_ = 0;
  progress_.clear();
  // New settings count as progress, and must not hide a step that comes before the next look.
  if (counters_) counters_->main = UINT64_MAX;
}

void Watcher::close_files() {
  gauge_.close();
  ranks_status_.close();
  if (sampler_) sampler_->close_files();
}

std::optional<Watcher::Counters> Watcher::read_counters() {
  const TimedGuard guard(pipeline_.consumer.lock(), monotonic_now() + kLongestTick);
  if (!guard) return std::nullopt;
  const Activity& activity = mirror_.activity;
  const OptimizerSteps& steps = evidence_.optimizer_steps;
  const std::uint64_t main = activity.main + collectives_.load() + steps.of_all();
  const std::uint64_t others =
      pipeline_.rings.counters.taken() + activity.lines + activity.context_changes;
  return Counters{activity.context_changes + steps.of_busiest(), main + activity.events,
                  main + activity.events + others, main != 0};
}

void Watcher::look(Nanoseconds now) {
  const std::optional<Counters> counters = read_counters();
  if (!counters) return renew_without_consumer(now);
  const std::optional<Counters> before = std::exchange(counters_, counters);
  const bool has_new_context = before && counters->context != before->context;
  const bool has_main_moved = !before || counters->main != before->main;
  const bool has_any_moved = has_main_moved || counters->all != before->all;
  const bool has_moved = counters->has_had_main ? has_main_moved : has_any_moved;
  if (has_moved) idle_ = {now, settings_->stall};
  if (has_any_moved) quiet_ = {now, settings_->stall};
  if (!stacks_with_texts_.empty() &&
      (has_moved || !evidence_.are_still_handled(stacks_with_texts_.view()))) {
    withdraw_texts();
  }
  if (is_stall_due(now)) record_stall(now);
  if (settings_->is_worker) return;
  const bool is_restored = restore_status_file(now, has_moved);
  record_progress(now, has_new_context, has_moved && is_stalled_.exchange(false), is_restored);
  // They are progress, and they tell the samples' reader who meets whom.
  if ((!has_main_moved && settings_->stall != kNever) || (sampler_ && now >= next_count_)) {
    ask_for_collectives(false);
    next_count_ = now + kSecond;
  }
  if (now >= fault_shown_until_.load()) {
    fault_shown_until_.store(kNever);
    evidence_.status.set(Part::Signal, {});
  }
  settings_->after_each_look();
}

bool Watcher::IdleTimer::take_due(Nanoseconds now) {
  if (now - since < next_stall) return false;
  while (next_stall <= now - since) next_stall *= 2;
  return true;
}

bool Watcher::is_stall_due(Nanoseconds now) {
  const bool is_idle = now - idle_.since >= settings_->stall;
  if (settings_->is_worker && (is_idle || !has_seen_rank_move_)) {
    const RankState rank = read_rank_state();
    has_seen_rank_move_ |= rank == RankState::Moves;
    // A rank that works on another thread may start new workers for days, all in one stall.
    if (rank == RankState::Moves || (rank == RankState::StalledButLogs && !has_seen_rank_move_)) {
      // A worker that never logs has been idle since it began.
      for (IdleTimer* timer : {&idle_, &quiet_})
        timer->next_stall = std::max(settings_->stall, now - timer->since);
      return false;
    }
  }
  const bool is_due = idle_.take_due(now);
  const bool has_logged_in_stall = quiet_.since - idle_.since >= settings_->stall;
  return (has_logged_in_stall && quiet_.take_due(now)) || is_due;
}

Watcher::RankState Watcher::read_rank_state() {
  const char* const path = settings_->status_path.c_str();
  if (has_lost_name(ranks_status_, path)) ranks_status_.close();
  const int file = ranks_status_.get_or_open(path, O_RDONLY);
  std::string_view text = read_file(file, line_);
  const std::size_t stall = text.find(R"({"event":"stall")");
  if (stall == std::string_view::npos) return RankState::Moves;
  text.remove_prefix(stall);
  const std::size_t quiet = text.find(R"("quiet":)");
  const bool logs =
      quiet < text.find(R"("threads":)") &&
      static_cast<Nanoseconds>(to_number(text.substr(quiet + 8)).value_or(0)) * kSecond <
          settings_->stall;
  return logs ? RankState::StalledButLogs : RankState::Stalled;
}

void Watcher::begin_event(std::string_view name, Nanoseconds now) {
  json_.clear();
  json_.append(R"({"event":")");
  json_.append(name);
  json_.append(R"(","idle":)");
  append_seconds(json_, now - idle_.since);
  evidence_.append_state(json_);
  if (quiet_.since == idle_.since) return;
  json_.append(R"(,"quiet":)");
  append_seconds(json_, now - quiet_.since);
}

void Watcher::record_stall(Nanoseconds now) {
  begin_event("stall", now);
  evidence_.append_stacks(json_);
  json_.append('}');
  if (json_.failed() || (settings_->is_worker && waits_for_work(json_.view()))) return;
  const Event event{30, "no new step, record or collective", json_.view()};
  // The program may get over an exception and never print it. So only the status file has the
  // text, and keeps it only if the process ends there.
  const auto add = [&] {
    pipeline_.consumer.end_printed_lines();
    pipeline_.consumer.lay_out_event(line_, event);
    stall_without_texts_.clear();
    stall_without_texts_.append(line_.view());
    const std::size_t after_fields = line_.view().find(R"(,"hybridlog":{"event":"stall")");
    erase_exception_texts(stall_without_texts_, after_fields);
    is_stall_in_file_ |= evidence_.add(EvidenceKind::Stall, stall_without_texts_.view());
  };
  if (!with_consumer_lock(add) || settings_->is_worker) return;
  stacks_with_texts_.clear();
  if (stall_without_texts_.size() != line_.size()) stacks_with_texts_.swap(json_);
  is_stalled_.store(true);
  evidence_.status.set(Part::Stall, line_.view());
  status_written_at_ = 0;
  ask_for_collectives(true);
}

void Watcher::withdraw_texts() {
  if (stacks_with_texts_.empty()) return;
  stacks_with_texts_.release();
  evidence_.status.set(Part::Stall, stall_without_texts_.view());
}

// A folder that is being wiped is left alone, since a file that came back would make rmtree() fail.
// That is over if the folder is a new one or the program has moved on, and as a rule after a while.
bool Watcher::restore_status_file(Nanoseconds now, bool has_moved) {
  const StatusFile::Presence presence = evidence_.status.presence();
  const bool was_missing = status_missing_since_ != kNever;
  status_missing_since_ =
      presence == StatusFile::Presence::There ? kNever : std::min(status_missing_since_, now);
  if (status_missing_since_ == kNever) return false;
  const bool is_over = presence == StatusFile::Presence::GoneAndFolderIsNew ||
                       (was_missing && has_moved) || now - status_missing_since_ >= kLongestWipe;
  if (!is_over || !evidence_.status.restore()) return false;
  status_missing_since_ = kNever;
  return true;
}

Event Watcher::progress_event(Nanoseconds now) {
  begin_event("progress", now);
  gauge_.append_json(json_, settings_->memory);
  json_.append('}');
  return {20, "progress", json_.view()};
}

void Watcher::record_progress(Nanoseconds now, bool has_new_context, bool is_after_stall,
                              bool is_restored) {
  const std::uint64_t memory = gauge_.resident();
  if (now - began_at_ < kStartUp) memory_in_file_ = memory;
  is_context_in_file_ = is_context_in_file_ && !has_new_context;
  if (!has_new_context && !is_after_stall && !is_restored &&
      !differs_by_percent(memory, memory_in_status_, 1) && status_written_at_ != 0 &&
      now - status_written_at_ < kStatusLifetime) {
    return;
  }
  if (is_after_stall) {
    for (const Part part : {Part::Collectives, Part::Tasks, Part::Stall})
      evidence_.status.set(part, {});
  }
  const Event event = progress_event(now);
  const bool is_for_file = !is_context_in_file_ || differs_by_percent(memory, memory_in_file_, 5);
  const auto add = [&] {
    // Or the stall would seem to go on; and a file that was wiped comes back only for a line.
    if ((is_after_stall && std::exchange(is_stall_in_file_, false)) || is_restored) {
      pipeline_.consumer.lay_out_event(progress_, event);
      evidence_.quota.borrow(EvidenceKind::Stall, progress_.size());
      pipeline_.consumer.add_evidence(progress_.view());
    } else if (!is_for_file) {
      return pipeline_.consumer.lay_out_event(progress_, event);
    } else if (!evidence_.add(EvidenceKind::Progress, event, progress_)) {
      return;
    }
    is_context_in_file_ = true;
    memory_in_file_ = memory;
  };
  if (json_.failed() || !with_consumer_lock(add)) return renew_without_consumer(now);
  if (!evidence_.status.set(Part::Progress, progress_.view())) return;
  status_written_at_ = now;
  memory_in_status_ = memory;
}

// The consumer may wait for another disk, and a reader would take the rank for dead. So the last
// line gets a new time and a new event, which are its first key and its last.
void Watcher::renew_without_consumer(Nanoseconds now) {
  const std::string_view last = progress_.view();
  if (last.empty() || now - status_written_at_ < kStatusLifetime) return;
  const std::size_t after_time = last.find(R"(","level":)");
  const std::size_t event = last.rfind(R"({"event":"progress")");
  line_.clear();
  line_.append(R"({"time":")");
  layout_.append_time(line_, static_cast<double>(wall_now()) * 1e-9);
  line_.append(last.substr(after_time, event - after_time));
  line_.append(progress_event(now).json);
  line_.append("}\n");
  if (!line_.failed() && !json_.failed() && evidence_.status.set(Part::Progress, line_.view()))
    status_written_at_ = now;
}

}  // namespace hybridlog::core
