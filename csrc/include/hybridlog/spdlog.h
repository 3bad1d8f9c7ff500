// SPDX-License-Identifier: Apache-2.0
// hybridlog.h, and a function that sends an spdlog logger's lines to Python's logger of that name.
//
//   hybridlog::forward_spdlog(spdlog::get("myops"));
//
// It uses whichever spdlog is on your include path, from version 1.10 on.
#ifndef HYBRIDLOG_SPDLOG_H_
#define HYBRIDLOG_SPDLOG_H_

#include <hybridlog/detail/forwarding.h>
#include <hybridlog/hybridlog.h>
#include <spdlog/formatter.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace hybridlog {
namespace detail {

// By this, one extension knows another's sink. Those may be of two releases, so it never changes.
struct SpdlogSinkBase : spdlog::sinks::sink {
  std::weak_ptr<spdlog::logger> source;
};

namespace {

// It needs no lock, since nothing in it changes.
class SpdlogSink final : public SpdlogSinkBase {
 public:
  explicit SpdlogSink(const std::shared_ptr<spdlog::logger>& logger)
      : name_(logger->name()), logger_(get_logger(name_)) {
    source = logger;
    watch_ = on_threshold_change(logger_, [weak = source](Level threshold) {
      std::size_t lowest = 0;  // past the last level comes `off`
      while (lowest < kLevels.size() && kLevels[lowest] < threshold) ++lowest;
      if (const auto alive = weak.lock()) {
        alive->set_level(static_cast<spdlog::level::level_enum>(lowest));
      }
    });
  }

  void log(const spdlog::details::log_msg& message) override {
    // A clone of the logger has this sink too.
    const std::string_view name(message.logger_name.data(), message.logger_name.size());
    const Logger logger = name == name_ ? logger_ : get_logger(name);
    const auto index = static_cast<std::size_t>(message.level);
    logger.log(index < kLevels.size() ? kLevels[index] : Level::Critical,
               without_final_newlines({message.payload.data(), message.payload.size()}),
               message.source.filename, message.source.line, message.source.funcname);
  }

  void flush() override { hybridlog::flush(); }

  // Python's handlers lay the lines out.
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  static constexpr std::array kLevels{Level::Trace,   Level::Debug, Level::Info,
                                      Level::Warning, Level::Error, Level::Critical};

  std::string name_;
  Logger logger_;
  LevelWatch watch_;
};

}  // namespace
}  // namespace detail

namespace {

// Replaces the logger's sinks, so no other thread may be using it yet. Its level then follows that
// of Python's logger. A later call, by any extension, does nothing, and neither does a null logger.
inline void forward_spdlog(const std::shared_ptr<spdlog::logger>& logger) {
  if (logger == nullptr) return;
  for (const spdlog::sink_ptr& sink : logger->sinks()) {
    const auto* ours = dynamic_cast<const detail::SpdlogSinkBase*>(sink.get());
    if (ours != nullptr && ours->source.lock() == logger) return;
  }
  detail::keep_this_library_loaded();
  logger->sinks() = {std::make_shared<detail::SpdlogSink>(logger)};
}

}  // namespace
}  // namespace hybridlog

#endif  // HYBRIDLOG_SPDLOG_H_
