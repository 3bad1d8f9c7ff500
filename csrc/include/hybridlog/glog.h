// SPDX-License-Identifier: Apache-2.0
// hybridlog.h, and a function that sends glog's lines to a logger of Python's tree.
//
//   hybridlog::forward_glog("myops.glog");
//
// It uses whichever glog is on your include path, from version 0.6 on.
#ifndef HYBRIDLOG_GLOG_H_
#define HYBRIDLOG_GLOG_H_

#include <glog/logging.h>
#include <hybridlog/detail/forwarding.h>
#include <hybridlog/hybridlog.h>

#include <cstddef>
#include <string_view>

namespace hybridlog {
namespace detail {
namespace {

class GlogSink final : public google::LogSink {
 public:
  // As INFO, a VLOG that only a history has asked for would reach the console.
  explicit GlogSink(Logger logger)
      : logger_(logger),
        level_watch_(on_threshold_change(logger, set_level)),
        verbosity_watch_(watch_level(
            [ref = ref_of_logger(logger)] {
              return static_cast<Level>(HYBRIDLOG_DETAIL_CORE(shown_level)(ref));
            },
            set_verbosity)) {}

  using google::LogSink::send;
  // glog does not say which lines are VLOG's, so those are INFO.
  void send(google::LogSeverity severity, const char* path, const char* /*file_name*/, int line,
            const google::LogMessageTime& /*time*/, const char* text, std::size_t size) override {
    logger_.log(level_of_severity(severity), without_final_newlines({text, size}), path, line);
    // glog's own handler for SIGABRT may have replaced ours.
    if (severity == kFatalSeverity) hybridlog::flush();
  }

 private:
  // glog has no lock for its flags, and other threads are reading them.
  static void set_level(Level threshold) {
    __atomic_store_n(&FLAGS_minloglevel, lowest_severity(threshold), __ATOMIC_RELAXED);
  }
  static void set_verbosity(Level threshold) {
    __atomic_store_n(&FLAGS_v, highest_verbosity(threshold), __ATOMIC_RELAXED);
  }

  Logger logger_;
  LevelWatch level_watch_;
  LevelWatch verbosity_watch_;
};

}  // namespace
}  // namespace detail

namespace {

// From now on glog's lines go to the logger `name`, whose level sets glog's level and verbosity.
// glog writes no files, and prints only its fatal lines. A later call, by any extension, does
// nothing. If the program calls InitGoogleLogging(), it must do so first.
inline void forward_glog(std::string_view name) {
  // Extensions may share one copy of glog, so the mark is kept there, in a bit that open() ignores.
  constexpr int kMark = 1 << 30;
  if ((__atomic_fetch_or(&FLAGS_logfile_mode, kMark, __ATOMIC_RELAXED) & kMark) != 0) return;
  detail::keep_this_library_loaded();
  // Never destroyed, since static destructors may log.
  [[gnu::used]] static auto* const sink = new detail::GlogSink(get_logger(name));
  google::AddLogSink(sink);
  for (int severity = 0; severity <= detail::kFatalSeverity; ++severity) {
    google::SetLogDestination(static_cast<google::LogSeverity>(severity), "");
  }
  FLAGS_logtostderr = FLAGS_alsologtostderr = FLAGS_logtostdout = false;
  // Any higher, and a failed RAW_CHECK would neither print nor abort.
  FLAGS_stderrthreshold = detail::kFatalSeverity;
  // Until this, glog prints every line.
  if (!google::IsGoogleLoggingInitialized()) google::InitGoogleLogging("hybridlog");
}

}  // namespace
}  // namespace hybridlog

#endif  // HYBRIDLOG_GLOG_H_
