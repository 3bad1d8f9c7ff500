// Sets and watches levels for the tests.
#define HYBRIDLOG_LOGGER "lib.ops"
#include <hybridlog/hybridlog.h>

#include <cstdio>
#include <stdexcept>
#include <thread>

namespace {

using hybridlog::get_logger;
using hybridlog::Level;

hybridlog::LevelWatch watch;

void say(const char* what, Level level) {
  std::printf("%s %d\n", what, static_cast<int>(level));
  std::fflush(stdout);
}

}  // namespace

extern "C" {

void set_level(const char* name, int level) { get_logger(name).set_level(Level{level}); }
int level(const char* name) { return static_cast<int>(get_logger(name).level()); }
void debug(const char* text) { LOG_DEBUG("{}", text); }

void set_level_and_log(const char* name, int level) {
  set_level(name, level);
  LOG_DEBUG("debug");
  LOG_INFO("info");
  LOG_ERROR("error");
}

void set_level_and_log_on_thread(const char* name, int level) {
  std::thread(set_level_and_log, name, level).join();
}

void set_level_on_thread(const char* name, int level) {
  std::thread(set_level, name, level).join();
}

void start_watch(const char* name) {
  watch = get_logger(name).on_level_change([](Level level) { say("level", level); });
}

void start_threshold_watch(const char* name) {
  watch = hybridlog::detail::on_threshold_change(get_logger(name),
                                                 [](Level level) { say("threshold", level); });
}

void end_watch() { watch = {}; }

void start_watch_that_never_ends(const char* name) {
  static auto* const kept = new hybridlog::LevelWatch;
  *kept = get_logger(name).on_level_change([](Level level) { say("level", level); });
}

void start_watch_that_throws_and_logs(const char* name) {
  watch = get_logger(name).on_level_change([](Level level) {
    LOG_CRITICAL("now {}", static_cast<int>(level));
    throw std::runtime_error("no");
  });
}

void start_watch_that_sets_no_less_than_info(const char* name) {
  const hybridlog::Logger logger = get_logger(name);
  watch = logger.on_level_change([logger](Level level) {
    if (level < Level::Info) logger.set_level(Level::Info);
  });
}

void start_watch_that_is_never_content(const char* name) {
  const hybridlog::Logger logger = get_logger(name);
  watch = logger.on_level_change([logger](Level level) {
    logger.set_level(level == Level::Info ? Level::Error : Level::Info);
  });
}
}
