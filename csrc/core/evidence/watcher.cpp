#include "core/evidence/watcher.h"

#include <algorithm>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/base/kernel_files.h"
#include "core/format/numbers.h"
#include "core/stacks/exception_texts.h"

namespace hybridlog::core {
namespace {

using Part = StatusFile::Part;

constexpr Nanoseconds kLongestTick = kSecond / 2;
constexpr Nanoseconds kStatusLifetime = 4500 * kMillisecond;
constexpr Nanoseconds kStartUp = 5 * kSecond;  // in which growth of memory is not recorded

Nanoseconds tick_of(const WatcherSettings& settings) {
  return std::clamp(settings.stall / 4, kMillisecond / 2, kLongestTick);
}

bool differs_by_percent(std::uint64_t one, std::uint64_t other, std::uint64_t percent) {
  return (std::max(one, other) - std::min(one, other)) * 100 > other * percent;
}

void begin_event(Buffer& json, std::string_view name, Nanoseconds idle) {
  json.clear();
  json.append(R"({"event":")");
  json.append(name);
  json.append(R"(","idle":)");
  append_decimal(json, idle / kSecond);
  append_fraction(json, static_cast<std::uint64_t>(idle % kSecond / kMillisecond), 1000);
}

// As a pool's or a DataLoader's worker does when it has nothing to do. Its main thread comes first.
bool waits_for_work(std::string_view stacks) {
  const std::string_view main = stacks.substr(0, stacks.find(R"("handling":)"));
  const std::size_t in_queue = main.find(R"(/multiprocessing/queues.py",)");
  return in_queue != std::string_view::npos &&
         main.find(R"(,"get"])", in_queue) != std::string_view::npos;
}

}  // namespace

Watcher::Watcher(Pipeline& pipeline, const Mirror& mirror, Evidence& evidence)
    : pipeline_(pipeline),
      mirror_(mirror),
      evidence_(evidence),
      thread_("hybridlog-watch", [this] { run(); }) {}

// The sinks are written here, since the drain may be at rest and need not wake for one line.
template <class Work>
bool Watcher::with_consumer_lock(const Work& work) {
  if (!pipeline_.consumer.lock().lock_until(monotonic_now() + kLongestTick)) return false;
  work();
  pipeline_.consumer.write_sinks();
  pipeline_.hand_over_and_unlock();
  return true;
}

void Watcher::ask_for_collectives(bool in_detail) const {
  if (const PythonHooks* python = mirror_.python.load()) python->look_at_collectives(in_detail);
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

void Watcher::pause() {
  if (stop()) is_paused_.store(is_wanted_.load());
}

void Watcher::end() {
  if (!is_wanted_.exchange(false)) return;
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
    if (!settings_ || !is_wanted_.load()) {
      thread_.park([this] { return !has_new_settings_.load(); });
    } else if (now < next_look_) {
      thread_.sleep(next_look_ - now);
    } else {
      look(now);
      next_look_ = monotonic_now() + tick_of(*settings_);
    }
  }
  withdraw_texts();  // nobody will see whether they are still handled
}

void Watcher::take_settings() {
  {
    const std::lock_guard guard(config_mutex);
    settings_ = wanted_;
  }
  close_files();
  if (!settings_) return;
  began_at_ = active_at_ = monotonic_now();
  next_look_ = began_at_ + tick_of(*settings_);
  next_stall_ = settings_->stall;
  status_written_at_ = 0;
  // New settings count as progress, and must not hide a step that comes before the next look.
  if (activity_) activity_->count = UINT64_MAX;
}

void Watcher::close_files() {
  gauge_.close();
  ranks_status_.close();
}

std::optional<Watcher::Activity> Watcher::read_activity() {
  const TimedGuard guard(pipeline_.consumer.lock(), monotonic_now() + kLongestTick);
  if (!guard) return std::nullopt;
  return Activity{mirror_.context_changes,
                  pipeline_.rings.counters.taken() + mirror_.python_lines + collectives_.load()};
}

void Watcher::look(Nanoseconds now) {
  const std::optional<Activity> activity = read_activity();
  if (!activity) return;
  const bool has_new_context = activity_ && activity->context != activity_->context;
  const bool has_moved = !activity_ || has_new_context || activity->count != activity_->count;
  activity_ = activity;
  if (has_moved) {
    active_at_ = now;
    next_stall_ = settings_->stall;
  }
  if (!stacks_with_texts_.empty() &&
      (has_moved || !evidence_.are_still_handled(stacks_with_texts_.view()))) {
    withdraw_texts();
  }
  if (is_stall_due(now)) record_stall(now - active_at_);
  if (settings_->is_worker) return;
  record_progress(now, has_new_context, has_moved && is_stalled_.exchange(false));
  if (!has_moved && settings_->stall != kNever) ask_for_collectives(false);
  if (now >= fault_shown_until_.load()) {
    fault_shown_until_.store(kNever);
    evidence_.status.set(Part::Signal, {});
  }
  settings_->after_each_look();
}

bool Watcher::is_stall_due(Nanoseconds now) {
  const Nanoseconds idle = now - active_at_;
  if (idle < settings_->stall) return false;
  if (settings_->is_worker && !has_rank_stalled()) {
    next_stall_ = idle;  // a worker that never logs has been idle since it began
    return false;
  }
  if (idle < next_stall_) return false;
  while (next_stall_ <= idle) next_stall_ *= 2;
  return true;
}

bool Watcher::has_rank_stalled() {
  const int file = ranks_status_.get_or_open(settings_->status_path.c_str(), O_RDONLY);
  return read_file(file, line_).find(R"({"event":"stall")") != std::string_view::npos;
}

void Watcher::record_stall(Nanoseconds idle) {
  begin_event(json_, "stall", idle);
  evidence_.append_stacks(json_);
  json_.append('}');
  if (json_.failed() || (settings_->is_worker && waits_for_work(json_.view()))) return;
  const Event event{30, "no new step, record or collective", json_.view()};
  // The program may get over an exception and never print it. So only the status file has the
  // text, and keeps it only if the process ends there.
  const auto add = [&] {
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

void Watcher::record_progress(Nanoseconds now, bool has_new_context, bool is_after_stall) {
  const std::uint64_t memory = gauge_.resident();
  if (now - began_at_ < kStartUp) memory_in_file_ = memory;
  is_context_in_file_ = is_context_in_file_ && !has_new_context;
  if (!has_new_context && !is_after_stall && !differs_by_percent(memory, memory_in_status_, 1) &&
      status_written_at_ != 0 && now - status_written_at_ < kStatusLifetime) {
    return;
  }
  if (is_after_stall) {
    for (const Part part : {Part::Collectives, Part::Tasks, Part::Stall})
      evidence_.status.set(part, {});
  }
  begin_event(json_, "progress", now - active_at_);
  gauge_.append_json(json_, settings_->memory);
  json_.append('}');
  const Event event{20, "progress", json_.view()};
  const bool is_for_file = !is_context_in_file_ || differs_by_percent(memory, memory_in_file_, 5);
  const auto add = [&] {
    if (is_after_stall && std::exchange(is_stall_in_file_, false)) {
      pipeline_.consumer.lay_out_event(line_, event);
      evidence_.quota.borrow(EvidenceKind::Stall,
                             line_.size());  // or the stall would seem to go on
      pipeline_.consumer.add_evidence(line_.view());
    } else if (!is_for_file) {
      return pipeline_.consumer.lay_out_event(line_, event);
    } else if (!evidence_.add(EvidenceKind::Progress, event, line_)) {
      return;
    }
    is_context_in_file_ = true;
    memory_in_file_ = memory;
  };
  if (json_.failed() || !with_consumer_lock(add)) return;
  evidence_.status.set(Part::Progress, line_.view());
  status_written_at_ = now;
  memory_in_status_ = memory;
}

}  // namespace hybridlog::core
