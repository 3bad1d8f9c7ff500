#include "core/log_call/fatal.h"

#include <poll.h>
#include <ucontext.h>
#include <unistd.h>

#include <climits>

#include "core/base/config_mutex.h"
#include "core/base/text.h"
#include "core/format/format.h"
#include "core/format/numbers.h"
#include "core/log_call/scopes.h"
#include "core/log_call/slow_path.h"
#include "core/process/process.h"
#include "core/signals/signal_event.h"

namespace hybridlog::core {
namespace {

// The condition is part of the format, so that it shows even where the values are withheld.
void append_format(Buffer& out, const char* failed_condition, std::string_view format) {
  if (failed_condition != nullptr) {
    out.append("Check failed: ");
    for (const char c : std::string_view(failed_condition)) {
      if (c == '{' || c == '}') out.append(c);
      out.append(c);
    }
    if (!format.empty()) out.append(": ");
  }
  out.append(format);
}

// Until Python has looked, any change of `logging`'s classes counts as a mask.
void let_python_look_for_masks() {
  const PythonHooks* python = mirror().python.load();
  if (python == nullptr || !python->may_have_changed()) return;
  python->ask_about_patches();
  const Nanoseconds deadline = monotonic_now() + (kSecond / 2);
  while (python->may_have_changed() && monotonic_now() < deadline) sleep_for(kMillisecond);
}

// Returns whether the sinks took it. It writes the `signal` event too, with the message in it, and
// a handler that catches the abort then writes no second one.
bool write_through_sinks(std::uint32_t site, std::string_view values, std::string_view message) {
  Buffer thread_name;
  append_thread_name(thread_name);
  ucontext_t context{};
  getcontext(&context);
  siginfo_t signal{};
  signal.si_signo = SIGABRT;
  signal.si_code = SI_TKILL;
  signal.si_pid = getpid();
  SignalEvent event("SIGABRT", signal, context, true, SignalEvent::Fate::Dies, message);

  const TimedGuard guard(consumer().lock(), monotonic_now() + (2 * kSecond));
  if (!guard) return false;
  if (mirror().has_postponed()) consumer().pass(monotonic_now() + kSecond);
  consumer().overdue_lines().finish_lines_in_hand(monotonic_now() + (kSecond / 10));
  consumer().rescue(monotonic_now() + (2 * kSecond));
  consumer().write_fatal(site, thread_name.view(), values);
  const Nanoseconds deadline = monotonic_now() + kSecond;
  event.write(true);
  while (!pipeline().writer.all_written() && monotonic_now() < deadline) {
    sleep_for(kMillisecond);
    consumer().write_sinks();
  }
  return true;
}

// For when the consumer hangs on a disk, or there is no memory.
void write_to_stderr(const abi::SiteFacts& facts, std::string_view message) {
  Buffer line;
  line.append("[CRITICAL][");
  append_for_terminal(line, facts.logger);
  line.append("][");
  const std::string_view file = facts.file;
  append_for_terminal(line, file.substr(file.rfind('/') + 1));
  line.append(':');
  append_decimal(line, facts.line);
  line.append("] ");
  append_for_terminal(line, message);
  line.resize(std::min<std::size_t>(line.size(), PIPE_BUF - 1));  // what poll() promises room for
  line.append('\n');
  const std::string_view text =
      line.failed() ? std::string_view(facts.format, facts.format_size).substr(0, PIPE_BUF)
                    : line.view();
  pollfd wanted{STDERR_FILENO, POLLOUT, 0};
  if (has_stderr() && poll(&wanted, 1, 1000) == 1 && wanted.revents == POLLOUT) [[maybe_unused]]
    const ssize_t written = write(wanted.fd, text.data(), text.size());
}

}  // namespace

void log_fatal(abi::SiteFacts facts, const char* failed_condition, std::string_view values) {
  Buffer format;
  append_format(format, failed_condition, {facts.format, facts.format_size});
  if (!format.failed() && !format.empty()) {
    facts.format = format.data();
    facts.format_size = format.size();
  }
  Buffer with_scope;
  if (scope_size() != 0 && with_scope.reserve(values.size() + scope_size())) {
    with_scope.append(values);
    values = {with_scope.data(), append_scope_fields(with_scope.data(), values.size())};
  }
  Process::get().before_fatal_signal.load()(true);
  let_python_look_for_masks();
  std::uint32_t site = kRuntimeSite;
  bool may_hide = true;
  if (const Node* logger = registry().tree.find_or_add(facts.logger)) {
    const std::lock_guard guard(config_mutex);
    site = registry().sites.add(facts, *logger);
    // A change that waits may be the one that adds a mask.
    may_hide = mirror().has_postponed() || mirror().stderr_has_mask ||
               Route(*logger, mirror().screens_all()).may_hide();
  }
  Buffer message;
  Buffer scratch;
  if (may_hide && !values.empty()) {
    append_withheld(message, {facts.format, facts.format_size});
  } else {
    format_message(message, {facts.format, facts.format_size}, values);
    finish_message(message, scratch);
  }
  if (site == kRuntimeSite || consumer().lock().held_by_this_thread() ||
      !write_through_sinks(site, values, message.view())) {
    write_to_stderr(facts, message.view());
  }
}

}  // namespace hybridlog::core
