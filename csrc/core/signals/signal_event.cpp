#include "core/signals/signal_event.h"

#include "core/base/text.h"
#include "core/format/numbers.h"
#include "core/process/process.h"
#include "core/signals/uncaught_exception.h"
#include "core/stacks/exception_texts.h"

namespace hybridlog::core {
namespace {

// A signal may pass through several of our handlers, and several threads may crash at once.
std::atomic<int> last_number{0};
std::atomic<Nanoseconds> last_time{0};

bool has_just_been_written(int number) {
  return last_number.load() == number && monotonic_now() - last_time.load() < 2 * kSecond;
}

bool take_from_quota(std::size_t bytes) {
  Quota& quota = evidence().quota;
  if (quota.take(EvidenceKind::Incident, bytes)) return true;
  evidence().no_signals_until.store(quota.when_saved(EvidenceKind::Incident, bytes));
  return false;
}

}  // namespace

SignalEvent::SignalEvent(std::string_view name, const siginfo_t& signal, const ucontext_t& context,
                         bool is_crash, Fate fate, std::optional<std::string_view> fatal_message)
    : number_(signal.si_signo),
      is_over_quota_(fate == Fate::Survives &&
                     monotonic_now() < evidence().no_signals_until.load()) {
  const bool is_sent = signal.si_code <= 0;
  message_.append("received ");
  message_.append(name);
  json_.append(R"({"event":"signal","signal":")");
  json_.append(name);
  json_.append(R"(","sender":)");
  append_decimal(json_, is_sent ? signal.si_pid : 0);
  json_.append(R"(,"address":)");
  if (is_sent || signal.si_code == SI_KERNEL || !is_crash) {
    json_.append("null");
  } else {
    append_decimal(json_, reinterpret_cast<std::uintptr_t>(signal.si_addr));
  }
  if (fatal_message) {
    json_.append(R"(,"text":)");
    append_json_string(json_, fatal_message->substr(0, 8192));
  }
  evidence().append_state(json_);
  size_without_stacks_ = json_.size();
  // Pools end their workers this way, and those stacks would explain nothing.
  const bool is_routine =
      !is_crash && is_sent && signal.si_pid == getppid() && watcher().is_in_worker();
  if (mirror().writes_events.load() && !is_routine && !is_over_quota_ &&
      !has_just_been_written(number_)) {
    if (number_ == SIGABRT && !fatal_message) append_uncaught_exception(json_, context);
    evidence().append_stacks(json_, &context, is_crash && is_sent);
    // A fault whose outcome is unknown goes to the status file alone.
    if (fate != Fate::Dies && !is_crash) erase_exception_texts(json_, size_without_stacks_);
  }
  json_.append('}');
  event_ = {is_crash ? 50 : 30, message_.view(), json_.view()};
}

void SignalEvent::write(bool is_fatal) {
  constexpr std::size_t kRestOfLines = 600;
  if (has_just_been_written(number_) || json_.failed()) return;
  last_number.store(number_);
  last_time.store(monotonic_now());
  if (!is_fatal && (is_over_quota_ || !take_from_quota(json_.size() + kRestOfLines))) {
    if (number_ != SIGTERM) return;
    json_.resize(size_without_stacks_);
    json_.append('}');
    event_.json = json_.view();
  }
  evidence().write_event(event_);
}

void SignalEvent::put_in_status_file() {
  Buffer line;
  consumer().lay_out_event(line, event_);
  watcher().show_fault_for_a_while(line.view());
}

}  // namespace hybridlog::core
