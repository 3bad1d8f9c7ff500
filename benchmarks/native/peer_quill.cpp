#include <quill/Backend.h>
#include <quill/Frontend.h>
#include <quill/LogMacros.h>
#include <quill/Logger.h>
#include <quill/sinks/FileSink.h>

static quill::Logger* logger;

#define PEER_INFO(streamed, ...) LOG_INFO(logger, __VA_ARGS__)
#define PEER_DEBUG(streamed, ...) LOG_DEBUG(logger, __VA_ARGS__)
#include "workload.h"

void peer_start(const char* path) {
  quill::BackendOptions options;
  options.check_printable_char = {};  // The others do not scan what they write to a file either.
  options.error_notifier = [](const std::string&) {};  // It would print each time a queue grows.
  quill::Backend::start(options);
  logger = quill::Frontend::create_or_get_logger(
      "bench", quill::Frontend::create_or_get_sink<quill::FileSink>(path),
      quill::PatternFormatterOptions(
          "%(time) %(log_level) %(logger) %(short_source_location) %(message)",
          "%Y-%m-%d %H:%M:%S,%Qms", quill::Timezone::LocalTime,
          /*add_metadata_to_multi_line_logs=*/false));
}

void peer_flush() { logger->flush_log(); }
