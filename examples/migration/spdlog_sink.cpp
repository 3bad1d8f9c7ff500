// A library that logs through spdlog, and the sink that gives its messages to Python.
#include <hybridlog/hybridlog.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <array>
#include <memory>

namespace {

// hybridlog needs no lock.
class HybridlogSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    using hybridlog::Level;
    constexpr std::array kLevels{Level::Trace, Level::Debug,    Level::Info,    Level::Warning,
                                 Level::Error, Level::Critical, Level::Critical};
    hybridlog::get_logger({message.logger_name.data(), message.logger_name.size()})
        .log(kLevels[message.level], {message.payload.data(), message.payload.size()},
             message.source.filename, message.source.line, message.source.funcname);
  }

  void flush_() override { hybridlog::flush(); }
};

}  // namespace

extern "C" void send_logs_to_python() {
  auto logger = std::make_shared<spdlog::logger>("solver", std::make_shared<HybridlogSink>());
  logger->set_level(spdlog::level::trace);  // Python's level decides
  spdlog::set_default_logger(logger);
}

extern "C" void solve(int steps) {
  spdlog::debug("allocating");
  SPDLOG_INFO("solving in {} steps", steps);
  SPDLOG_WARN("did not converge");
}
