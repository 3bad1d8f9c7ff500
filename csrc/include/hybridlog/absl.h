// SPDX-License-Identifier: Apache-2.0
// hybridlog.h, and a function that sends Abseil's log lines to a logger of Python's tree.
//
//   hybridlog::forward_absl("myops.absl");
//
// It uses whichever Abseil is on your include path, from 20240722 on.
#ifndef HYBRIDLOG_ABSL_H_
#define HYBRIDLOG_ABSL_H_

#include <absl/log/globals.h>
#include <absl/log/internal/globals.h>
#include <absl/log/log_entry.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <hybridlog/detail/forwarding.h>
#include <hybridlog/hybridlog.h>

#include <string>
#include <string_view>

namespace hybridlog {
namespace detail {
namespace {

class AbslSink final : public absl::LogSink {
 public:
  explicit AbslSink(Logger logger) : logger_(logger), watch_(on_threshold_change(logger, follow)) {}

  void Send(const absl::LogEntry& entry) override {
    // A fatal line comes a second time, with its stack.
    if (!entry.stacktrace().empty()) return;
    const std::string file(entry.source_filename());  // which need not end in a null
    const auto text = entry.text_message();
    logger_.log(level_of(entry), without_final_newlines({text.data(), text.size()}), file.c_str(),
                entry.source_line());
  }

  // Abseil also calls this before it ends the process, which QFATAL does with _exit().
  void Flush() override { hybridlog::flush(); }

 private:
  static void follow(Level threshold) {
    absl::SetMinLogLevel(static_cast<absl::LogSeverityAtLeast>(lowest_severity(threshold)));
    absl::SetGlobalVLogLevel(highest_verbosity(threshold));
  }

  static Level level_of(const absl::LogEntry& entry) {
    const int severity = static_cast<int>(entry.log_severity());
    if (severity != 0 || entry.verbosity() <= 0) return level_of_severity(severity);
    return entry.verbosity() == 1 ? Level::Debug : Level::Trace;
  }

  Logger logger_;
  LevelWatch watch_;
};

}  // namespace
}  // namespace detail

namespace {

// From now on Abseil's lines go to the logger `name`, whose level sets Abseil's level and
// verbosity. Abseil prints only its fatal lines. A later call, by any extension, does nothing.
inline void forward_absl(std::string_view name) {
  // Extensions may share one copy of Abseil, so the mark is kept there, in a setting that programs
  // leave alone. It is 64 otherwise.
  constexpr int kMark = 63;
  if (absl::log_internal::MaxFramesInLogStackTrace() == kMark) return;
  absl::log_internal::SetMaxFramesInLogStackTrace(kMark);
  detail::keep_this_library_loaded();
  // Never destroyed, since static destructors may log.
  [[gnu::used]] static auto* const sink = new detail::AbslSink(get_logger(name));
  absl::AddLogSink(sink);
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  // Until this, Abseil prints every line. The public InitializeLog() aborts at its second call, and
  // the program may make its own, before or after.
  absl::log_internal::SetInitialized();
}

}  // namespace
}  // namespace hybridlog

#endif  // HYBRIDLOG_ABSL_H_
