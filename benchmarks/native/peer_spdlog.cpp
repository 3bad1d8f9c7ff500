// Built twice: as it is for the synchronous logger, and with -DASYNCHRONOUS.
#define SPDLOG_ACTIVE_LEVEL SPDLOG_LEVEL_DEBUG
#include <spdlog/async.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>

static std::shared_ptr<spdlog::logger> logger;

#define PEER_INFO(streamed, ...) SPDLOG_LOGGER_INFO(logger, __VA_ARGS__)
#define PEER_DEBUG(streamed, ...) SPDLOG_LOGGER_DEBUG(logger, __VA_ARGS__)
#include "workload.h"

void peer_start(const char* path) {
#ifdef ASYNCHRONOUS
  // Eight times the default queue, so that a burst does not wait for room.
  spdlog::init_thread_pool(1 << 16, 1);
  logger = spdlog::basic_logger_mt<spdlog::async_factory>("bench", path);
#else
  logger = spdlog::basic_logger_mt("bench", path);
#endif
  logger->set_pattern("%Y-%m-%d %H:%M:%S,%e %l %n %s:%# %v");
}

void peer_flush() {
#ifdef ASYNCHRONOUS
  // The asynchronous flush() only queues a request. Once that is taken, all before it is written.
  logger->flush();
  while (spdlog::thread_pool()->queue_size() > 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
#endif
  logger->sinks().front()->flush();
}
