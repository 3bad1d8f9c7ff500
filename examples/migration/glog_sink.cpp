// A library that logs through glog, and the sink that gives its messages to Python.
#include <glog/logging.h>
#include <hybridlog/hybridlog.h>

#include <array>

namespace {

class HybridlogSink final : public google::LogSink {
  void send(google::LogSeverity severity, const char* path, const char* /*file_name*/, int line,
            const google::LogMessageTime& /*time*/, const char* text, size_t size) override {
    using hybridlog::Level;
    constexpr std::array kLevels{Level::Info, Level::Warning, Level::Error, Level::Critical};
    logger_.log(kLevels[severity], {text, size}, path, line);
  }

  hybridlog::Logger logger_ = hybridlog::get_logger("solver");
};

}  // namespace

extern "C" void send_logs_to_python() {
  google::InitGoogleLogging("solver");
  // No files of glog's own, and only a fatal message on stderr.
  for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
    google::SetLogDestination(static_cast<google::LogSeverity>(severity), "");
  }
  FLAGS_stderrthreshold = google::GLOG_FATAL;
  google::AddLogSink(new HybridlogSink);  // for the rest of the process
}

extern "C" void solve(int steps) {
  VLOG(1) << "allocating";
  LOG(INFO) << "solving in " << steps << " steps";
  LOG(WARNING) << "did not converge";
}
