// hybridlog::testing::Capture, linked.
#define HYBRIDLOG_LOGGER "ops"
#include <gtest/gtest.h>
#include <hybridlog/c_api.h>
#include <hybridlog/testing.h>

#include <optional>

#include "memory_file.h"
#include "waiting.h"

namespace {

using hybridlog::Level;
using hybridlog::testing::Capture;

Lines texts(const Capture& capture) {
  Lines lines;
  for (const auto& record : capture.records()) lines.push_back(record.text);
  return lines;
}

TEST(Capture, TakesALoggerAndItsChildrenAndLeavesTheRestAsItWas) {
  const MemoryFile shown;
  const int real_stderr = dup(STDERR_FILENO);
  dup2(shown.descriptor(), STDERR_FILENO);
  const auto log = [](int round) {
    LOG_TRACE("trace {}", round);
    LOG_DEBUG("debug {}", round, hybridlog::field("layer", 3));
    HYBRIDLOG_TO(hybridlog::get_logger("ops.new"), WARNING, "child {}", round);
    HYBRIDLOG_TO(hybridlog::get_logger("opsx"), WARNING, "other {}", round);
  };
  const int debug_line = __LINE__ - 4;
  log(1);
  std::optional<Capture> capture(std::in_place, "ops", Level::Debug);
  log(2);
  hybridlog_log("ops.c", 25, "from.c", 7, nullptr, "text", 4);
  const auto records = capture->records();
  EXPECT_EQ(texts(*capture), (Lines{"debug 2", "child 2", "text"}));
  LOG_DEBUG("never read");
  capture.reset();
  log(3);
  hybridlog::flush();
  dup2(real_stderr, STDERR_FILENO);
  close(real_stderr);

  const auto facts = [](const auto& one) {
    return std::tuple(one.level, one.logger, one.file, one.line);
  };
  EXPECT_EQ(facts(records.at(0)), std::tuple(Level::Debug, "ops", __FILE__, debug_line));
  EXPECT_EQ(facts(records.at(2)), std::tuple(Level{25}, "ops.c", "from.c", 7));
  Lines lines = shown.lines();
  for (std::string& line : lines) line.erase(0, line.find("] ") + 2);
  EXPECT_EQ(lines, (Lines{"child 1", "other 1", "other 2", "child 3", "other 3"}));
}

TEST(Capture, SeveralEachGetTheirOwnAndEndInAnyOrder) {
  const hybridlog::Logger ops = hybridlog::get_logger("ops");
  std::optional<Capture> first(std::in_place, "ops", Level::Debug);
  LOG_INFO("one");
  std::optional<Capture> second(std::in_place, "", Level::Info);
  LOG_DEBUG("two");
  ops.set_level(Level::Error);
  LOG_INFO("three");
  EXPECT_EQ(texts(*first), (Lines{"one", "two", "three"}));
  first.reset();
  EXPECT_FALSE(ops.enabled(Level::Debug));
  LOG_INFO("four");
  EXPECT_EQ(texts(*second), (Lines{"three", "four"}));
  second.reset();
  EXPECT_FALSE(ops.enabled(Level::Warning));
  EXPECT_TRUE(ops.enabled(Level::Error));
}

TEST(Capture, HasTheRecordsOfAllThreadsWhileOthersComeAndGo) {
  const Capture all("ops");
  hybridlog::core::on_threads(4, [&](int thread) {
    for (int i = 0; i < 20; ++i) {
      const Capture own("ops", Level::Info);
      LOG_INFO("{} {}", thread, i);
      const Lines seen = texts(own);
      const std::string text = std::to_string(thread) + " " + std::to_string(i);
      EXPECT_EQ(std::count(seen.begin(), seen.end(), text), 1);
    }
  });
  EXPECT_EQ(all.records().size(), 80);
}

TEST(Capture, LeavesAFailedCheckToStderr) {
  const Capture capture("ops");
  EXPECT_DEATH(HYBRIDLOG_CHECK(1 > 2, "wrong"), "Check failed: 1 > 2: wrong");
}

}  // namespace
