// Everything at once, through the interface that the bindings use. A mutex stands for the GIL,
// which lets ThreadSanitizer see the threads as they are with Python.
#define HYBRIDLOG_LOGGER "busy"
#include <gtest/gtest.h>
#include <hybridlog/hybridlog.h>

#include <atomic>
#include <fstream>
#include <map>
#include <mutex>
#include <random>

#include "core/api/services.h"
#include "memory_file.h"
#include "waiting.h"

namespace hybridlog::core {
namespace {

const Services& core() { return *hybridlog_private_host(HYBRIDLOG_RELEASE); }

std::mutex gil;
Lines handled;  // under it

void deliver() {
  const std::lock_guard guard(gil);
  for (Queued queued{}; core().delivery.peek(queued); core().delivery.pop(queued.number)) {
    core().delivery.render(queued);
    handled.emplace_back(queued.message);
  }
}

std::size_t handled_count() {
  const std::lock_guard guard(gil);
  return handled.size();
}

bool has_work() { return !core().delivery.queue().empty(); }

constexpr PythonHooks kHooks{
    [](bool) {}, has_work, deliver, [] {}, [] { return false; }, [](const void*) { return false; },
    [](bool) {}, nullptr,  [] {}};

void stop_threads() {
  core().life.stop_drain();
  core().life.stop_delivery();
}

// How many lines `<source> <number>` there are, or -1 unless each source's count up from 0.
long count_in_order(const Lines& lines) {
  std::map<std::string, long> next;
  for (const std::string& line : lines) {
    const std::size_t space = line.find(' ');
    if (std::stol(line.substr(space)) != next[line.substr(0, space)]++) return -1;
  }
  return static_cast<long>(lines.size());
}

class Concurrency : public testing::Test {
 protected:
  void SetUp() override {
    handled.clear();
    core().life.attach(&kHooks);
    sink_ = add_sink(file_, "message");
    set_level(20, {sink_});
  }
  void TearDown() override {
    stop_threads();
    core().sinks.destroy_sink(sink_);
    core().life.detach();
  }

  static SinkId add_sink(const MemoryFile& file, const char* attribute) {
    SinkSettings settings;
    settings.native = true;
    settings.layout.pieces.push_back({'s', attribute, ""});
    const SinkId sink = core().sinks.add_sink();
    core().sinks.configure_sink(sink, settings);
    core().sinks.use_stream(sink, file.descriptor());
    return sink;
  }

  static void set_level(int level, const std::vector<SinkId>& sinks) {
    core().config.set_logger("busy", {"", level, false, false, false, true, sinks});
  }

  // With no flush: the core's own threads must bring them.
  void expect_to_arrive(long count) {
    ASSERT_TRUE(eventually([&] { return static_cast<long>(handled_count()) >= count; }));
    stop_threads();
    EXPECT_EQ(count_in_order(handled), count);
    EXPECT_EQ(count_in_order(file_.lines()), count);
  }

  const MemoryFile file_;
  SinkId sink_ = 0;
};

TEST_F(Concurrency, RecordsOfManyThreadsReachTheSinkAndPythonOnceAndInOrder) {
  const Counts before = core().delivery.counts();
  on_threads(8, [](int id) {
    for (int i = 0; i < 500; ++i) LOG_INFO("{} {}{:{}}", id, i, "", 1 + (i % 50));
  });
  expect_to_arrive(4000);
  EXPECT_EQ(core().delivery.counts().logged - before.logged, 4000U);
  EXPECT_EQ(core().delivery.counts().delivered - before.delivered, 4000U);
}

TEST_F(Concurrency, ThreadsThatComeAndGoLoseNothing) {
  on_threads(3, [](int id) {
    for (int i = 0; i < 100; ++i) on_threads(1, [=](int) { LOG_INFO("{} {}", id, i); });
  });
  expect_to_arrive(300);
}

TEST_F(Concurrency, ThreadsMayRaceToRegisterSitesAndLoggers) {
  on_threads(4, [](int id) {
    for (int i = 0; i < 200; ++i) {
      HYBRIDLOG_TO(get_logger("busy.part" + std::to_string(i)), INFO, "{} {}", id, i);
    }
  });
  expect_to_arrive(800);
}

TEST_F(Concurrency, ChangesFlushesAndStopsBesideLoggingLoseNothing) {
  std::atomic<int> changers{2};
  std::atomic<long> changes{0};
  std::atomic<long> logged{0};
  const auto log = [&](int id) {
    long number = 0;
    while (changers != 0) {
      sleep_for(kMillisecond / 10);
      if (number > 10 * changes) continue;  // a sanitizer slows the consumer far more than this
      LOG_INFO("{} {}", id, number++);
      LOG_DEBUG("{} {}", id, number++);
    }
    logged += number;
  };
  const auto change = [&](int seed) {
    std::minstd_rand random(static_cast<unsigned>(seed));
    const std::function<void()> actions[] = {
        [&] { set_level(random() % 2 == 0 ? 10 : 20, {sink_}); },
        [&] { core().config.set_process("MainProcess", 0); },
        [&] { core().config.set_thread_name({gettid(), pthread_self()}, "changer"); },
        [&] { core().sinks.flush_sink(sink_); },
        [&] { core().delivery.counts(); },
        [&] { flush(); },
        [&] { sleep_for(kMillisecond); },
        [&] {
          stop_threads();
          deliver();
        },
        [&] {
          const MemoryFile other;
          const SinkId sink = add_sink(other, "threadName");
          core().config.set_logger("elsewhere", {"", 0, false, true, false, false, {sink}});
          core().sinks.write_line(sink, "line\n", 20, 0);
          core().config.set_logger("elsewhere", {"", 0, false, true, false, false, {}});
          core().sinks.destroy_sink(sink);
          EXPECT_EQ(other.lines(), Lines{"line"});
        }};
    for (int i = 0; i < 300; ++i, ++changes) actions[random() % std::size(actions)]();
    --changers;
  };
  on_threads(5, [&](int id) { id < 3 ? log(id) : change(id); });
  expect_to_arrive(logged);
}

TEST_F(Concurrency, BufferedSinkAndHistoryShareOutTheRecordsOfManyThreads) {
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".history";
  const SinkId kept = core().sinks.add_sink();
  SinkSettings settings;
  settings.native = settings.buffered = true;
  settings.layout.pieces.push_back({'s', "message", ""});
  settings.share = Share::AllButHistory;
  core().sinks.configure_sink(sink_, settings);
  settings.share = Share::History;
  core().sinks.configure_sink(kept, settings);
  ASSERT_EQ(core().sinks.use_history(kept, path, 256 << 10, true).error, 0);
  core().config.set_logger("busy", {"", 10, false, false, false, false, {sink_, kept}, 20});

  on_threads(4, [](int id) {
    if (id == 0) core().life.set_main_thread();
    for (int i = 0; i < 1000; ++i) {
      LOG_INFO("{} {}", id, i);
      LOG_DEBUG("{}", std::string(static_cast<std::size_t>(i), 'x'));
      if (i % 100 == 0) core().config.set_process("MainProcess", 0);
    }
  });
  LOG_DEBUG("after {} wraps", "many");
  ASSERT_TRUE(eventually([&] { return file_.lines().size() >= 4000; }));
  core().sinks.flush_sink(kept);
  core().sinks.destroy_sink(kept);
  EXPECT_EQ(count_in_order(file_.lines()), 4000);

  std::ostringstream stored;
  stored << std::ifstream(path).rdbuf();
  unlink(path.c_str());
  const std::string bytes = stored.str();
  EXPECT_LE(bytes.size(), 256U << 10);
  const auto read_at = [&](std::uint64_t offset, std::size_t size) {
    return bytes.substr(std::min<std::uint64_t>(offset, bytes.size()), size);
  };
  const history::Decoded decoded = history::Reader(read_at, 1 << 20).read(8 << 20);
  EXPECT_TRUE(decoded.notes.empty());
  EXPECT_NE(decoded.lines.find("after many wraps"), std::string::npos);
  EXPECT_EQ(decoded.lines.find("INFO"), std::string::npos);
}

TEST_F(Concurrency, RecordWakesThreadsThatHaveParked) {
  LOG_INFO("main {}", 0);
  ASSERT_TRUE(eventually([] { return handled_count() == 1; }));
  sleep_for(kSecond * 3 / 2);
  LOG_INFO("main {}", 1);
  expect_to_arrive(2);
}

TEST_F(Concurrency, SinkGetsItsLinesWhileTheGilIsHeld) {
  {
    const std::lock_guard guard(gil);
    LOG_INFO("main {}", 0);
    EXPECT_TRUE(eventually([&] { return file_.lines().size() == 1; }));
    EXPECT_TRUE(handled.empty());
  }
  expect_to_arrive(1);
}

TEST_F(Concurrency, NewSinkHoldsItsLinesWhileOlderRecordsAreQueued) {
  const MemoryFile late_file;
  const SinkId late = add_sink(late_file, "message");
  {
    const std::lock_guard guard(gil);
    LOG_INFO("main {}", 0);
    set_level(20, {sink_, late});
    LOG_INFO("main {}", 1);
    flush();
    EXPECT_EQ(late_file.lines(), Lines{});
  }
  expect_to_arrive(2);
  LOG_INFO("main {}", 2);
  core().sinks.flush_sink(late);
  EXPECT_EQ(late_file.lines(), (Lines{"main 1", "main 2"}));
  core().sinks.destroy_sink(late);
}

TEST_F(Concurrency, RateLimitsCountOnlyCallsThatAreOn) {
  for (int i = -5; i < 1; ++i) {
    if (i == 0) set_level(10, {sink_});
    HYBRIDLOG_ONCE(DEBUG, "once {}", i);
    HYBRIDLOG_EVERY_N(DEBUG, 3, "nth {}", i);
    HYBRIDLOG_EVERY_SECONDS(DEBUG, 3600.0, "hourly {}", i);
  }
  expect_to_arrive(3);
}

}  // namespace
}  // namespace hybridlog::core
