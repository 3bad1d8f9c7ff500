#include "core/process/process.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/base/calendar.h"
#include "core/base/config_mutex.h"
#include "core/format/encode.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

// auditwheel copies the library under another name unless it is told not to.
void report_second_core() {
  Dl_info self{};
  if (dladdr(&config_mutex, &self) == 0 || !has_stderr()) return;
  const auto visit = [](dl_phdr_info* library, std::size_t, void* own_path) {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    const bool is_core = name.rfind("libhybridlog.so", 0) == 0 ||
                         (name.rfind("libhybridlog-", 0) == 0 && name.find(".so.1") != name.npos);
    if (!is_core || path == static_cast<const char*>(own_path)) return 0;
    std::fprintf(
        stderr,
        "hybridlog: a second core is loaded: %s, beside %s. Records of the one that Python "
        "does not use go to stderr. Build wheels with `auditwheel repair --exclude "
        "libhybridlog.so.1`.\n",
        static_cast<const char*>(own_path), library->dlpi_name);
    return 1;
  };
  dl_iterate_phdr(visit, const_cast<char*>(self.dli_fname));
}

void lock_for_fork() {
  watcher().pause_if_fork_is_expected();
  config_mutex.lock();
  zone_mutex.lock();
}

void unlock_after_fork() {
  zone_mutex.unlock();
  config_mutex.unlock();
}

// Before the statics of any extension exist, so that our exit handler runs after their destructors.
__attribute__((constructor)) void load() {
  report_second_core();
  Process::get();
}

}  // namespace

Process& Process::get() {
  static Process& process = *new Process;
  return process;
}

Process::Process() : use_counter_(counter_is_reliable()) {
  make_parts();
  mirror.rank = environment.placement.value_or(Placement{}).rank;
  encode_bytes(mirror.context, Tag::Key, "rank");  // all that the plain layout shows
  encode_scalar(mirror.context, Tag::Int, std::int64_t{mirror.rank});
  mirror.is_synchronous = environment.is_synchronous;
  mirror.started = static_cast<double>(wall_now()) * 1e-9;
  for (const auto& [name, level] : environment.levels) registry.tree.logger(name).own_level = level;
  registry.tree.update_gates();
  sinks.push_back(std::make_unique<Sink>(0, pipeline().rings.budget, pipeline().rings.counters));
  sinks.front()->target().use_real_stderr();

  pthread_atfork(lock_for_fork, unlock_after_fork, [] {
    unlock_after_fork();
    get().reset_after_fork();
  });
  on_exit([](int status, void*) { get().finish(status); }, nullptr);
}

void Process::make_parts() {
  pipeline_ = new Pipeline(registry, mirror, sinks, environment.buffer_cap, use_counter_);
  evidence_ = new Evidence(*pipeline_, mirror, environment.handle_signals);
  watcher_ = new Watcher(*pipeline_, mirror, *evidence_);
  exit_timer_ = new ExitTimer(pipeline_->consumer, evidence_->status);
}

// The parent's threads are not here to finish what they were doing, and its records are its own.
void Process::reset_after_fork() {
  pipeline().rings.producers.abandon();
  evidence_->status.abandon();
  watcher_->abandon();
  make_parts();
  for (const auto& sink : sinks) {
    if (sink != nullptr) sink->reset_after_fork(pipeline().rings.budget, pipeline().rings.counters);
  }
  mirror.thread_names.clear();
  mirror.writes_events = false;
  finished_.store(false);
}

void Process::report_problems_once() {
  if (environment.problems.empty() || problems_reported_.exchange(true) || !has_stderr()) return;
  for (const std::string& problem : environment.problems) {
    std::fprintf(stderr, "hybridlog: %s\n", problem.c_str());
  }
}

void Process::finish(int status, Nanoseconds deadline) {
  const auto within = [&](Nanoseconds time) { return std::min(deadline, monotonic_now() + time); };
  if (pipeline().consumer.lock().held_by_this_thread() || finished_.exchange(true)) return;
  before_exit.load()(status != 0);
  pipeline().begin_exit(within(2 * kSecond));
  pipeline().wait_for_lines_in_hand(deadline,
                                    deadline == kNever ? mirror.exit_timeout.load() : kSecond / 10);
  {
    const TimedGuard guard(pipeline().consumer.lock(), within(2 * kSecond));
    if (!guard) return;
    if (mirror.has_postponed()) pipeline().consumer.pass(within(kSecond / 4));
    pipeline().consumer.rescue(within(60 * kSecond));
    mirror.lose_python();  // if it is still there, native code has called exit()
    Buffer message;
    Buffer event;
    message.append("process ended with status ");
    append_decimal(message, status & 0xFF);
    event.append(R"({"event":"end","status":)");
    append_decimal(event, status & 0xFF);
    evidence().optimizer_steps.append_json(event);
    event.append('}');
    watcher().add_no_more_events();
    evidence().write_event({20, message.view(), event.view()});
  }
  watcher().end();
  pipeline().wait_for_sinks(deadline,
                            deadline == kNever ? mirror.exit_timeout.load() : 2 * kSecond);
  const TimedGuard guard(pipeline().consumer.lock(), within(2 * kSecond));
  if (!guard) return;
  for (const auto& sink : sinks) {
    if (sink != nullptr && (sink->listed || sink->loss_reported)) pipeline().writer.close(*sink);
  }
  pipeline().consumer.write_sinks();  // what stderr has lost is told to the others
}

}  // namespace hybridlog::core
