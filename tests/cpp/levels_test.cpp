// Levels and their watches, from many threads and with no Python.
#include <gtest/gtest.h>
#include <hybridlog/hybridlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "waiting.h"

namespace hybridlog {
namespace {

TEST(Levels, WatchesRunOneAtATimeAndEndOnTheLastLevel) {
  const Logger logger = get_logger("levels.race");
  Level told{};  // not atomic, so that a sanitizer sees two callbacks at once
  const LevelWatch watch = logger.on_level_change([&](Level level) { told = level; });
  core::on_threads(4, [&](int thread) {
    for (int i = 1; i <= 300; ++i) {
      auto seen = std::make_unique<Level>();
      const LevelWatch brief = logger.on_level_change([&](Level level) { *seen = level; });
      logger.set_level(Level{(thread * 1000) + i});
    }
  });
  EXPECT_EQ(told, logger.level());
  EXPECT_EQ(static_cast<int>(told) % 1000, 300);
}

TEST(Levels, CallbackMayEndItsOwnWatchAndAnother) {
  const Logger logger = get_logger("levels.ending");
  std::vector<Level> told;
  LevelWatch other = logger.on_level_change([&](Level level) { told.push_back(level); });
  LevelWatch own;
  own = logger.on_level_change([&](Level level) {
    if (level != Level::Debug) return;
    other = {};
    own = {};
  });
  logger.set_level(Level::Debug);
  logger.set_level(Level::Info);
  EXPECT_EQ(told, std::vector{Level::Warning});
}

TEST(Levels, OnlyTheEndOfItsOwnWatchWaitsForACallback) {
  const Logger logger = get_logger("levels.waiting");
  std::atomic<bool> has_begun{false};
  std::atomic<bool> may_return{false};
  bool was_let_go = false;
  LevelWatch watch = logger.on_level_change([&](Level level) {
    if (level != Level::Debug) return;
    has_begun = true;
    was_let_go = core::eventually([&] { return may_return.load(); });
  });
  std::thread setter([&] { logger.set_level(Level::Debug); });
  EXPECT_TRUE(core::eventually([&] { return has_begun.load(); }));
  Level told{};
  static_cast<void>(logger.on_level_change([&](Level level) { told = level; }));
  may_return = true;
  watch = {};
  EXPECT_TRUE(was_let_go);
  EXPECT_EQ(told, Level::Debug);
  setter.join();
}

TEST(Levels, ForkedChildDoesNotWaitForItsParentsCallback) {
  const Logger logger = get_logger("levels.fork");
  std::atomic<Level> told{};
  std::atomic<bool> may_return{false};
  const LevelWatch watch = logger.on_level_change([&](Level level) {
    told = level;
    while (level == Level::Debug && !may_return) std::this_thread::yield();
  });
  std::thread setter([&] { logger.set_level(Level::Debug); });
  EXPECT_TRUE(core::eventually([&] { return told == Level::Debug; }));
  const pid_t child = fork();
  if (child == 0) {
    logger.set_level(Level::Error);
    _exit(told == Level::Error ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  may_return = true;
  setter.join();
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace hybridlog
