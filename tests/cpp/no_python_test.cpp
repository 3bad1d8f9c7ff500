// The public headers, in a process that has no Python.
#define HYBRIDLOG_LOGGER "plain.kernels"
#include <gtest/gtest.h>
#include <hybridlog/c_api.h>
#include <hybridlog/hybridlog.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <set>

#include "core/api/services.h"
#include "core/process/process.h"
#include "memory_file.h"
#include "waiting.h"

namespace {

using hybridlog::core::eventually;
using hybridlog::core::on_threads;

class NoPython : public testing::Test {
 protected:
  void SetUp() override { dup2(captured_.descriptor(), STDERR_FILENO); }
  void TearDown() override {
    hybridlog::flush();
    dup2(real_stderr_, STDERR_FILENO);
    close(real_stderr_);
  }

  Lines messages() {
    EXPECT_TRUE(eventually(hybridlog::flush));
    Lines lines = captured_.lines();
    for (std::string& line : lines) line.erase(0, line.find("] ") + 2);
    return lines;
  }

  const MemoryFile captured_;
  const int real_stderr_ = dup(STDERR_FILENO);
};

TEST_F(NoPython, WarningsAndAboveGoToStderrAndOthersAreNotEvaluated) {
  int evaluated = 0;
  LOG_TRACE("{}", ++evaluated);
  LOG_DEBUG("{}", ++evaluated);
  LOG_INFO("{}", ++evaluated);
  LOG_WARNING("warning {}", ++evaluated);
  LOG_ERROR("error {:.2f}", 0.5);
  LOG_CRITICAL("critical {}", std::vector{2, 3});
  EXPECT_EQ(messages(), (Lines{"warning 1", "error 0.50", "critical [2, 3]"}));
}

TEST_F(NoPython, LineArrivesUnaskedWithItsLevelLoggerAndPlace) {
  const std::string place = "no_python_test.cpp:" + std::to_string(__LINE__ + 1);
  LOG_WARNING("unasked");
  ASSERT_TRUE(eventually([&] { return !captured_.lines().empty(); }));
  const std::string line = captured_.lines()[0];
  EXPECT_NE(line.find("[WARNING][rank 0][plain.kernels][" + place), line.npos) << line;
}

struct OwnError : std::runtime_error {
  OwnError() : std::runtime_error("what") {}
  friend std::ostream& operator<<(std::ostream& out, const OwnError& /*error*/) {
    return out << "own";
  }
};

TEST_F(NoPython, ExceptionGivesItsWhatUnlessItHasAnOperator) {
  const std::out_of_range derived("index");
  const std::exception& base = derived;
  LOG_ERROR("{} {:>6} {} {}", derived, base, std::vector{derived}, OwnError());
  LOG_ERROR(base);
  EXPECT_EQ(messages(), (Lines{R"(index  index ["index"] own)", "index"}));
}

TEST_F(NoPython, ThreadsShareOneCallAtManyLevels) {
  on_threads(4, [](int) {
    for (int level = 0; level < 100; ++level) HYBRIDLOG_AT(level, "{}", level);
  });
  ASSERT_EQ(messages().size(), 4 * 70);
  for (const std::string& line : captured_.lines()) {
    const std::string level = line.substr(line.rfind(' ') + 1);
    const std::string name = level == "30"   ? "WARNING"
                             : level == "40" ? "ERROR"
                             : level == "50" ? "CRITICAL"
                                             : "Level " + level;
    EXPECT_NE(line.find("][" + name + "]["), line.npos) << line;
  }
}

TEST(Fatal, FollowsEarlierRecordsAndIsShownOnce) {
  const auto fail = [](int size) {
    LOG_WARNING("earlier");
    HYBRIDLOG_CHECK(size > 0, "size {}", size);
  };
  EXPECT_EXIT(fail(-1), testing::KilledBySignal(SIGABRT),
              "^[^\n]* earlier\n[^\n]*CRITICAL[^\n]* Check failed: size > 0: size -1\n"
              "(==[^\n]*ASan[^\n]*\n)?$");  // its note on the signal handler's stack
}

TEST(Fatal, ReachesStderrWhileTheConsumerHangs) {
  const auto fail = [] {
    std::thread([] { hybridlog::core::consumer().lock().lock(); }).join();
    HYBRIDLOG_FATAL("size {}", -1);
  };
  EXPECT_EXIT(fail(), testing::KilledBySignal(SIGABRT),
              R"(^\[CRITICAL\]\[plain.kernels\]\[no_python_test.cpp:[0-9]+\] size -1.$)");
}

TEST_F(NoPython, RateLimitsHoldAcrossThreads) {
  on_threads(4, [](int) {
    for (int i = 0; i < 50; ++i) {
      HYBRIDLOG_ONCE(WARNING, "once");
      HYBRIDLOG_EVERY_N(WARNING, 100, "every 100");
      HYBRIDLOG_EVERY_SECONDS(WARNING, 3600.0, "hourly");
    }
  });
  const Lines lines = messages();
  EXPECT_EQ(std::multiset(lines.begin(), lines.end()),
            (std::multiset<std::string>{"once", "every 100", "every 100", "hourly"}));
}

TEST_F(NoPython, EveryNLogsTheFirstCallAndEverySecondsLogsAgainLater) {
  for (int i = 1; i <= 7; ++i) HYBRIDLOG_EVERY_N(WARNING, 3, "call {}", i);
  for (int i = 0; i < 2; ++i) {
    HYBRIDLOG_EVERY_SECONDS(WARNING, 0.001, "period {}", i);
    usleep(2000);
  }
  EXPECT_EQ(messages(), (Lines{"call 1", "call 4", "call 7", "period 0", "period 1"}));
}

TEST_F(NoPython, OtherWaysOfLoggingKeepTheirOrder) {
  const hybridlog::Logger other = hybridlog::get_logger("plain.other");
  HYBRIDLOG_STREAM(WARNING) << "stream " << 1;
  HYBRIDLOG_PRINTF(WARNING, "printf %d%600s", 2, "");
  HYBRIDLOG_TO(other, WARNING, "to {}", 3);
  HYBRIDLOG_TO(other, INFO, "off");
  other.log(hybridlog::Level::Error, "run time");
  HYBRIDLOG_ON_RANK(WARNING, 0, "rank 0");
  HYBRIDLOG_ON_RANK(WARNING, 1, "rank 1");
  EXPECT_EQ(messages(),
            (Lines{"stream 1", "printf 2" + std::string(600, ' '), "to 3", "run time", "rank 0"}));
}

TEST_F(NoPython, CApiObeysTheLevelAndTakesNullPointers) {
  EXPECT_EQ(hybridlog_enabled("plain", 20), 0);
  EXPECT_EQ(hybridlog_enabled(nullptr, 30), 1);
  hybridlog_log("plain", 20, __FILE__, __LINE__, __func__, "off", 3);
  hybridlog_log("plain", 35, "a.c", 7, "f", "four and no more", 4);
  hybridlog_log(nullptr, 40, nullptr, 0, nullptr, nullptr, 1);
  EXPECT_EQ(messages(), (Lines{"four", "(null)"}));
  EXPECT_NE(captured_.lines()[0].find("[Level 35][rank 0][plain][a.c:7"), std::string::npos);
}

struct Chatty {};
std::ostream& operator<<(std::ostream& out, Chatty) {
  LOG_WARNING("inner");
  return out << "chatty";
}

TEST_F(NoPython, ArgumentMayLogAndErrnoIsKept) {
  errno = EDOM;
  LOG_WARNING("outer {}", Chatty{});
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(messages(), (Lines{"inner", "outer chatty"}));
}

TEST_F(NoPython, LongMessageIsCutAtAWholeCharacterWithAMark) {
  std::string text;
  while (text.size() < 2'000'000) text += "\u4E16";
  LOG_WARNING("{}", text);
  EXPECT_TRUE(messages() == Lines{text.substr(0, 1'048'575) + " [truncated: cut at 1 MiB]"});
}

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__) || defined(__clang__)
constexpr int kDestructorRounds = 2;  // a sanitizer ends the thread in the last, and ours follows
#else
constexpr int kDestructorRounds = 4;
#endif

TEST_F(NoPython, ThreadMayLogFromEveryRoundOfItsDestructors) {
  static pthread_key_t key;
  static std::atomic<int> rounds{0};
  pthread_key_create(&key, [](void* value) {
    if (++rounds < kDestructorRounds) pthread_setspecific(key, value);
    LOG_WARNING("round {}", rounds.load());
  });
  on_threads(1, [](int) { pthread_setspecific(key, &key); });
  // The next thread gets the same address. With ours stopped, its record has to wake them.
  hybridlog_private_host(HYBRIDLOG_RELEASE)->life.stop_drain();
  on_threads(1, [](int) { LOG_WARNING("next thread"); });
  EXPECT_EQ(messages().size(), kDestructorRounds + 1U);
  EXPECT_EQ(messages().back(), "next thread");
}

TEST_F(NoPython, FlushGivesUpOnAReaderThatTakesNothing) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  dup2(ends[1], STDERR_FILENO);
  LOG_WARNING("{}", std::string(500'000, 'x'));
  EXPECT_FALSE(hybridlog::flush());
  dup2(captured_.descriptor(), STDERR_FILENO);
  EXPECT_TRUE(eventually(hybridlog::flush));
  for (const int end : ends) close(end);
}

TEST_F(NoPython, SiteFromANewerHeaderStaysOffAndSaysWhy) {
  namespace abi = hybridlog::abi;
  abi::Site site{};
  const abi::SiteFacts facts{
      abi::kVersion + 1, abi::SiteKind::Message, 50, 1, "plain", "future.cpp", "f", "", 0};
  hybridlog_register(&site, &facts);
  EXPECT_GT(site.gate->level, 50);
  ASSERT_EQ(captured_.lines().size(), 1U);
  EXPECT_EQ(captured_.lines()[0].find("hybridlog: future.cpp was compiled against a newer"), 0U);
}

// The core reads its variables as it is loaded, so these run in a new process.
class NewProcess : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  void TearDown() override { unsetenv("HYBRIDLOG_LEVEL"); }
};

[[noreturn]] void log_at_three_levels() {
  LOG_TRACE("trace");
  LOG_DEBUG("debug");
  HYBRIDLOG_TO(hybridlog::get_logger("other"), DEBUG, "other debug");
  HYBRIDLOG_TO(hybridlog::get_logger("other"), INFO, "other info");
  std::exit(0);
}

TEST_F(NewProcess, VariableSetsTheLevelsAndNamesWhatItIgnores) {
  setenv("HYBRIDLOG_LEVEL", "info, plain=DEBUG,x=LOUD", 1);
  EXPECT_EXIT(log_at_three_levels(), testing::ExitedWithCode(0),
              "^hybridlog: ignoring HYBRIDLOG_LEVEL='x=LOUD'[^\n]*\n"
              "[^\n]*] debug\n[^\n]*] other info\n$");
}

[[noreturn]] void log_around_exit() {
  static const struct Late {
    ~Late() { LOG_WARNING("destructor"); }
  } late;
  on_threads(1, [](int) { LOG_WARNING("pending"); });
  std::exit(3);
}

TEST_F(NewProcess, ExitWritesWhatIsPendingAndWhatDestructorsLog) {
  EXPECT_EXIT(log_around_exit(), testing::ExitedWithCode(3), "pending\n.*destructor\n$");
}

[[noreturn]] void log_then_abort() {
  LOG_WARNING("last words");
  std::abort();
}

TEST_F(NewProcess, AbortWritesWhatIsPending) {
  EXPECT_EXIT(log_then_abort(), testing::KilledBySignal(SIGABRT), "last words");
}

}  // namespace
