#include "core/evidence/evidence.h"

#include "core/base/config_mutex.h"
#include "core/evidence/short_event.h"
#include "core/format/numbers.h"
#include "core/stacks/exception_texts.h"
#include "core/stacks/snapshot.h"

namespace hybridlog::core {
namespace {

// The thread that a signal interrupted may hold the mutex. Names are not worth a long wait.
void look_up_in(const Mirror& mirror, ThreadFacts& thread) {
  std::unique_lock guard(config_mutex, std::defer_lock);
  for (int tries = 0; tries < 4 && !guard.try_lock(); ++tries) sleep_for(kMillisecond / 10);
  if (!guard) return;
  const PythonThread known = thread.python;
  for (const auto& [ids, name] : mirror.thread_names) {
    if ((known.kernel_id != 0 && known.kernel_id != ids.first) ||
        (known.ident != 0 && known.ident != ids.second)) {
      continue;
    }
    thread.python.kernel_id = ids.first;
    thread.name = {};
    name.copy(thread.name.data(), thread.name.size() - 1);
  }
}

void identify(const Mirror& mirror, ThreadFacts& thread) {
  look_up_in(mirror, thread);
  thread.is_main = thread.python.ident != 0 ? thread.python.ident == mirror.main_thread.load()
                                            : thread.python.kernel_id == getpid();
}

std::optional<StatusFile::Part> part_for_lost(std::string_view name) {
  using Part = StatusFile::Part;
  if (name == "end") return Part::LostEnd;
  if (name == "exception") return Part::LostException;
  if (name == "signal") return Part::LostSignal;
  if (name == "caught" || name == "thread_exception") return Part::LostCaught;
  if (name == "collectives") return Part::LostCollectives;
  return std::nullopt;
}

}  // namespace

void Evidence::append_stacks(Buffer& out, const ucontext_t* interrupted, bool is_raised) {
  if (taking_stacks_.held_by_this_thread()) return;
  const bool is_for_signal = interrupted != nullptr;
  if (is_for_signal) cut_snapshot_short();
  const TimedGuard guard(taking_stacks_, monotonic_now() + (300 * kMillisecond));
  if (!guard) return;
  // On a busy machine, a thread can be long without a processor.
  deadline_.store(monotonic_now() + (is_for_signal ? kSecond / 5 : kSecond));
  const PythonHooks* python = mirror_.python.load();
  const auto identify_thread = [this](ThreadFacts& thread) { identify(mirror_, thread); };
  Buffer stacks;
  append_snapshot(stacks, {deadline_, python != nullptr ? python->stacks : nullptr, identify_thread,
                           interrupted, is_raised, may_use_signals_});
  if (stacks.failed()) return;
  if (withholds_texts.load()) erase_exception_texts(stacks, 0);
  out.append(stacks.view());
}

bool Evidence::are_still_handled(std::string_view stacks) {
  const TimedGuard guard(taking_stacks_, monotonic_now() + (300 * kMillisecond));
  const PythonHooks* python = mirror_.python.load();
  if (!guard || python == nullptr || python->stacks == nullptr) return false;
  Buffer handled;
  append_handled_exceptions(handled, *python->stacks);
  return has_exception_texts_of(handled.view(), stacks);
}

bool Evidence::add(EvidenceKind kind, const Event& event, Buffer& line) {
  consumer_.lay_out_event(line, event);
  return add(kind, line.view());
}

bool Evidence::add(EvidenceKind kind, std::string_view line) {
  if (line.empty() || !quota.take(kind, line.size())) return false;
  consumer_.add_evidence(line);
  return true;
}

void Evidence::write(EvidenceKind kind, const Event& event, Buffer& line) {
  const std::uint64_t lost = consumer_.lost_from_evidence();
  add(kind, event, line);
  consumer_.write_sinks();
  // What goes with a stall is in the status file anyway.
  if (kind != EvidenceKind::Stall && consumer_.lost_from_evidence() != lost) keep_lost(event);
}

void Evidence::write_event(const Event& event) {
  const std::uint64_t lost = consumer_.lost_from_evidence();
  consumer_.write_event(event);
  if (consumer_.lost_from_evidence() != lost) keep_lost(event);
  if (event.name() != "start" && event.name() != "leave") return;
  Buffer line;
  if (event.name() == "start") consumer_.lay_out_event(line, event);
  consumer_.begin_new_evidence_with(line.view());
}

void Evidence::keep_lost(const Event& event) {
  // An exception and a signal must fit beside `progress` and `end`.
  constexpr std::size_t kLongest = StatusFile::kReserve * 7 / 16;
  const std::optional<StatusFile::Part> part = part_for_lost(event.name());
  if (!part) return;
  Buffer line;
  consumer_.lay_out_event(line, event);
  for (std::size_t size = kLongest * 3 / 4; line.size() > kLongest && size > 100; size /= 2) {
    consumer_.lay_out_event(line, ShortEvent(event, size).event());
  }
  status.set(*part, line.view());
}

void Evidence::note_exit_status(std::optional<int> code) {
  if (exit_status_.load() < 0) exit_status_.store(code.value_or(kUnknownStatus));
}

void Evidence::append_state(Buffer& json) const {
  optimizer_steps.append_json(json);
  const int code = exit_status_.load();
  if (code == kStillRuns) return;
  json.append(R"(,"exit_status":)");
  if (code == kUnknownStatus) return json.append("null");
  append_decimal(json, code);
}

}  // namespace hybridlog::core
