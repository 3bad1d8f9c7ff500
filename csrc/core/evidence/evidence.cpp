#include "core/evidence/evidence.h"

#include "core/base/config_mutex.h"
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

}  // namespace hybridlog::core
