// The code of a device's threads, run by the host's, against the real consumer.
#define HYBRIDLOG_LOGGER "kernel"
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <future>
#include <map>
#include <random>

#include "core/api/services.h"
#include "core/process/process.h"
#include "memory_file.h"
#include "simulated_gpu.h"
#include "waiting.h"

namespace hybridlog::core {
namespace {

using abi::device::kFirstTicket;
using abi::device::kSlots;
using abi::device::Word;
using Drops = std::map<std::string, long>;

constexpr const char* kFull = "kernels logged faster than their GPU's buffer was emptied";
constexpr const char* kSites = "the kernels of one GPU have logged from too many call sites";
constexpr const char* kStopped = "a kernel stopped in the middle of a log call";
constexpr const char* kDamaged = "something has written over a GPU's buffer";

const Services& core() { return *hybridlog_private_host(HYBRIDLOG_RELEASE); }

// With no Python attached, records would go to stderr. None of these is for it.
constexpr auto kNo = [](auto...) { return false; };
constexpr auto kNothing = [](auto...) {};
constexpr PythonHooks kHooks{kNothing, kNo,      kNothing, kNothing, kNo,
                             kNo,      kNothing, nullptr,  kNothing};

struct Stop {};

// Whether the call was long enough to be interrupted.
bool interrupt_at(int step, std::function<void()> interruption, const std::function<void()>& call) {
  simulated::steps_left = step;
  simulated::interruption = std::move(interruption);
  try {
    call();
  } catch (const Stop&) {
  }
  return std::exchange(simulated::steps_left, -1) < 0;
}

[[noreturn]] void stop() { throw Stop(); }

// One flush() gives up after 2 s, which a full ring can take under a sanitizer.
void flush_all() { EXPECT_TRUE(eventually(flush)); }

Lines sorted(Lines lines) {
  std::sort(lines.begin(), lines.end());
  return lines;
}

class Kernels : public testing::Test {
 protected:
  void SetUp() override {
    core().life.attach(&kHooks);
    simulated::device = ++devices_used;
    sinks_ = {add_sink("kernel", file_), add_sink("hybridlog", notices_)};
    log_ = cuda::logger();
    before_ = core().delivery.counts();
  }
  void TearDown() override {
    core().life.stop_drain();
    for (const char* logger : {"kernel", "hybridlog"}) core().config.set_logger(logger, {});
    for (const SinkId sink : sinks_) core().sinks.destroy_sink(sink);
    core().life.detach();
  }

  static SinkId add_sink(const char* logger, const MemoryFile& file) {
    SinkSettings settings;
    settings.native = true;
    settings.layout.pieces.push_back({'s', "message", ""});
    const SinkId sink = core().sinks.add_sink();
    core().sinks.configure_sink(sink, settings);
    core().sinks.use_stream(sink, file.descriptor());
    core().config.set_logger(logger, {"", 20, false, false, false, false, {sink}});
    return sink;
  }

  const abi::device::Handle& handle() const { return detail::Kernels::on_device(log_); }
  abi::device::Ring& ring() const { return *handle().ring; }
  Word tickets_taken() const {
    return __atomic_load_n(&handle().state->head, __ATOMIC_RELAXED) - kFirstTicket;
  }
  Word slots_freed() const {
    return (__atomic_load_n(&ring().tail, __ATOMIC_RELAXED) >> 16) - kFirstTicket;
  }

  // Each line has a site of its own, which no thread has come to before.
  void log_from_line(int line, const char* who = "") const {
    const detail::gpu::CallSite site(20, "a.cu", line, "kernel", {"{} {}", 5, 2});
    detail::gpu::write_record(handle(), site, line, *who != 0 ? *who : '-');
  }
  void log_number(int number) const { HYBRIDLOG_DEVICE(log_, INFO, "{}", number); }

  static void while_unread(const std::function<void()>& work) {
    const std::lock_guard guard(consumer().lock());
    work();
  }

  Lines lines() const {
    flush_all();
    return file_.lines();
  }

  // As the warnings tell them, which must agree with the counts.
  Drops drops() const {
    flush_all();
    core().delivery.report_drops();
    flush_all();
    Drops drops;
    std::uint64_t all = 0;
    for (const std::string& line : notices_.lines()) {
      if (line.rfind("dropped ", 0) != 0) continue;
      drops[line.substr(line.find(": ") + 2)] += std::stol(line.substr(8));
      all += std::stoul(line.substr(8));
    }
    const Counts counts = core().delivery.counts();
    EXPECT_EQ(counts.dropped - before_.dropped, all);
    EXPECT_EQ(counts.logged - before_.logged, counts.delivered - before_.delivered + all);
    return drops;
  }

  // How many lines of log_rising() there are, or -1 unless each block's numbers rise.
  long count_rising() const {
    std::map<long, long> next;
    const Lines all = lines();
    for (const std::string& line : all) {
      long block = 0;
      long number = 0;
      long triple = 0;
      std::istringstream(line) >> block >> number >> triple;
      if (number < next[block] || triple != number * 3) return -1;
      next[block] = number + 1;
    }
    return static_cast<long>(all.size());
  }
  static void log_rising(cuda::Logger log, long number) {
    HYBRIDLOG_DEVICE(log, INFO, "{} {} {}", simulated::block, number, number * 3);
  }

  static inline int devices_used = 0;
  const MemoryFile file_;
  const MemoryFile notices_;
  std::vector<SinkId> sinks_;
  cuda::Logger log_;
  Counts before_{};
};

TEST_F(Kernels, RecordsOfManyThreadsArriveOnceAndInOrderThroughWraps) {
  constexpr unsigned kLanes = kSlots * 9 / 4 / 8;
  simulated::launch(8, kLanes, [&] {
    // Not through the ring's own atomics, so that it gives the sanitizer no order.
    while (slots_freed() + (kSlots / 2) < tickets_taken()) sleep_for(kMillisecond);
    log_rising(log_, simulated::lane);
  });
  EXPECT_EQ(count_rising(), 8 * kLanes);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(Kernels, EachRecordOfAFloodArrivesOrIsCounted) {
  std::atomic<long> calls{0};
  simulated::launch(6, 1, [&] {
    long number = 0;
    while (tickets_taken() < kSlots * 5 / 4) log_rising(log_, number++);
    calls += number;
  });
  EXPECT_EQ(count_rising(), tickets_taken());
  Drops dropped = drops();
  dropped.emplace(kFull, 0);
  EXPECT_EQ(dropped, (Drops{{kFull, calls - static_cast<long>(tickets_taken())}}));
}

TEST_F(Kernels, FullRingKeepsRoomForHigherLevelsAndThenRecovers) {
  while_unread([&] {
    for (Word i = 0; i < kSlots; ++i) HYBRIDLOG_DEVICE(log_, INFO, "info");
    for (Word i = 0; i < kSlots / 4; ++i) HYBRIDLOG_DEVICE(log_, WARNING, "warning");
    for (Word i = 0; i < kSlots / 4; ++i) HYBRIDLOG_DEVICE(log_, ERROR, "error");
  });
  flush_all();
  log_number(7);
  std::map<std::string, Word> counts;
  for (const std::string& line : lines()) ++counts[line];
  EXPECT_EQ(counts,
            (decltype(counts){{"info", 24576}, {"warning", 4096}, {"error", 4096}, {"7", 1}}));
  EXPECT_EQ(drops(), (Drops{{kFull, 16384}}));
}

TEST_F(Kernels, DropIsCountedThoughAnEarlierOneOvertakenAtAnyStepEndsAfterIt) {
  long dropped = 0;
  bool was_overtaken = true;
  for (int step = 0; was_overtaken; ++step) {
    while_unread([&] {
      // As if the ring were full. Filling it for each step would take long.
      handle().state->admitted += kSlots;
      was_overtaken = interrupt_at(step, [&] { log_number(2); }, [&] { log_number(1); });
      handle().state->admitted -= kSlots;
    });
    dropped += was_overtaken ? 2 : 1;
    EXPECT_EQ(drops(), (Drops{{kFull, dropped}})) << step;
  }
  EXPECT_GT(dropped, 10);
}

TEST_F(Kernels, WriterThatStopsAtAnyStepHoldsUpNobodyAndIsCounted) {
  Lines expected;
  int line = 0;
  for (; interrupt_at(line, stop, [&] { log_from_line(line, "a"); }); ++line) {
    log_from_line(line, "b");
    expected.push_back(std::to_string(line) + " b");
  }
  expected.push_back(std::to_string(line) + " a");
  EXPECT_GT(line, 15);
  EXPECT_EQ(lines(), expected);
  ASSERT_TRUE(eventually([&] { return slots_freed() == tickets_taken(); }));
  // One that stops before it has a ticket has not begun a record.
  EXPECT_EQ(drops(), (Drops{{kStopped, tickets_taken() - expected.size()}}));
  EXPECT_GT(tickets_taken() - expected.size(), 10U);
}

TEST_F(Kernels, WriterThatIsOvertakenAtAnyStepOfADefinitionStillArrives) {
  Lines expected;
  bool was_overtaken = true;
  for (int line = 0; was_overtaken; ++line) {
    std::promise<void> go;
    // Started before, and the flush is its own, so the definition gets no order from the test.
    std::thread other([&, started = go.get_future()] {
      started.wait();
      log_from_line(line, "b");
      flush_all();
    });
    const auto overtake = [&] {
      go.set_value();
      other.join();
    };
    was_overtaken = interrupt_at(line, overtake, [&] { log_from_line(line, "a"); });
    if (!was_overtaken) overtake();
    for (const char* who : {" a", " b"}) expected.push_back(std::to_string(line) + who);
  }
  EXPECT_GT(expected.size(), 30U);
  EXPECT_EQ(sorted(lines()), sorted(expected));
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(Kernels, SiteWhoseFirstRecordIsDroppedIsKnownByItsSecond) {
  while_unread([&] {
    for (Word i = 0; i < kSlots * 3 / 4; ++i) log_number(0);
    log_from_line(1, "a");
  });
  flush_all();
  log_from_line(1, "b");
  EXPECT_EQ(lines().back(), "1 b");
  EXPECT_EQ(drops(), (Drops{{kFull, 1}}));
}

TEST_F(Kernels, ErrorThatFindsNoRoomSendsItsSiteBeforeItCanTrap) {
  const auto steps_of_error = [&](int line) {
    simulated::steps_left = INT_MAX;
    detail::gpu::write_record(handle(), {40, "a.cu", line, "kernel", {"a text to be sent", 17, 0}});
    return INT_MAX - std::exchange(simulated::steps_left, -1);
  };
  while_unread([&] {
    for (Word i = 0; i < kSlots; ++i) steps_of_error(1);
    steps_of_error(2);
  });
  EXPECT_EQ(drops(), (Drops{{kFull, 1}}));
  steps_of_error(1);  // which finds that there is room again
  const int at_known_site = steps_of_error(1);
  EXPECT_EQ(steps_of_error(2), at_known_site);
  EXPECT_GT(steps_of_error(3), at_known_site);
}

TEST_F(Kernels, ThreadsMayRaceToDefineMoreSitesThanThereAreEntries) {
  constexpr long kLines = 2100;
  simulated::launch(4, kLines, [&] { log_from_line(static_cast<int>(simulated::lane)); });
  std::map<std::string, int> counts;
  for (const std::string& line : lines()) ++counts[line];
  EXPECT_GT(counts.size(), 1900U);
  for (const auto& [line, count] : counts) EXPECT_EQ(count, 4) << line;
  EXPECT_EQ(drops(), (Drops{{kSites, 4 * (kLines - static_cast<long>(counts.size()))}}));
}

TEST_F(Kernels, SlotWithGarbageInAnyWordIsCountedAndItsNeighboursArrive) {
  std::mt19937_64 random(1);
  Lines expected;
  long spoiled = 0;
  while_unread([&] {
    for (int round = 0; round < 200; ++round) {
      const Word slot = tickets_taken();
      log_number(-1);
      Word& word = ring().words[round % (abi::device::kValues + 1)][slot];
      word ^= round < 100 ? Word{1} << (random() % 64) : random();
      ++spoiled;
      log_number(round);
      expected.push_back(std::to_string(round));
    }
    const Word slot = tickets_taken();
    log_number(-1);
    for (auto& column : ring().words) column[slot] = random();
    ++spoiled;
  });
  EXPECT_EQ(lines(), expected);
  EXPECT_EQ(drops(), (Drops{{kDamaged, spoiled}}));
}

TEST_F(Kernels, DefinitionWithGarbageIsNeverShown) {
  while_unread([&] {
    for (int line = 0; line < 5; ++line) {
      const Word slot = tickets_taken();
      log_from_line(line);
      auto& sent = ring().definitions[ring().words[abi::device::kOrigin][slot] & 0xFFFF];
      const std::array words{&sent.key, &sent.place, &sent.sizes, &sent.text[0], &sent.text[1]};
      *words[static_cast<std::size_t>(line)] ^= 0x7000;
    }
    log_number(1);
  });
  EXPECT_EQ(lines(), Lines{"1"});
  EXPECT_EQ(drops(), (Drops{{kDamaged, 5}}));
}

class Overwritten : public Kernels, public testing::WithParamInterface<int> {
 protected:
  static std::string news_of_damage() {
    return "something has written over the buffer of cuda:" + std::to_string(simulated::device) +
           ", so records may be lost. Look for a write that is out of bounds";
  }
};
INSTANTIATE_TEST_SUITE_P(Kernels, Overwritten, testing::Values(0x00, 0xFF, 0x5A));

TEST_P(Overwritten, RingIsToldOfAndGoesOnWorking) {
  log_number(0);
  flush_all();
  while_unread([&] {
    log_number(1);
    std::memset(&ring(), GetParam(), sizeof(abi::device::Ring));
  });
  flush_all();
  log_number(2);
  EXPECT_EQ(lines(), (Lines{"0", "2"}));
  ASSERT_TRUE(eventually([&] { return slots_freed() == 3; }));
  EXPECT_EQ(drops(), (Drops{{kDamaged, 1}}));
  EXPECT_EQ(notices_.lines().at(0), news_of_damage());
}

TEST_P(Overwritten, CountersOfTheDeviceLoseNoRecordInSilence) {
  log_number(0);
  flush_all();
  std::memset(handle().state, GetParam(), sizeof(abi::device::State));
  log_number(1);
  EXPECT_EQ(lines(), Lines{"0"});
  EXPECT_EQ(notices_.lines(), Lines{news_of_damage()});
}

TEST_F(Kernels, WriterThatComesBackAfterItWasCountedIsNotShown) {
  const auto wait_too_long = [&] {
    log_number(2);
    ASSERT_TRUE(eventually([&] { return slots_freed() == tickets_taken(); }));
  };
  log_number(0);
  ASSERT_TRUE(interrupt_at(8, wait_too_long, [&] { log_number(1); }));
  log_number(3);
  EXPECT_EQ(lines(), (Lines{"0", "2", "3"}));
  EXPECT_EQ(drops(), (Drops{{kStopped, 1}}));
}

TEST_F(Kernels, RecordsArriveWithNoFlushLongAfterTheHandleWasMade) {
  sleep_for(kSecond * 3 / 2);
  log_number(1);
  EXPECT_TRUE(eventually([&] { return file_.lines() == Lines{"1"}; }));
}

TEST_F(Kernels, RecordsStandBetweenWhatTheHostLogsBeforeTheLaunchAndAfterTheWait) {
  Lines expected;
  for (int i = 0; i < 900; i += 3) {
    LOG_INFO("{}", i);
    log_ = cuda::logger();
    simulated::launch(1, 1, [&] { log_number(i + 1); });
    LOG_INFO("{}", i + 2);
    for (const int number : {i, i + 1, i + 2}) expected.push_back(std::to_string(number));
  }
  EXPECT_EQ(lines(), expected);
}

TEST_F(Kernels, ThreadsMayRaceForTheFirstHandlesOfDevices) {
  const int first = std::exchange(devices_used, devices_used + 2) + 1;
  simulated::launch(6, 50, [&] {
    simulated::device = first + static_cast<int>(simulated::block % 2);
    log_rising(cuda::logger(), simulated::lane);
  });
  EXPECT_EQ(count_rising(), 300);
}

TEST_F(Kernels, DeviceThatWasResetGoesOnWhereItStopped) {
  log_number(0);
  ASSERT_TRUE(interrupt_at(8, stop, [&] { log_number(1); }));
  simulated::reset_device();
  log_ = cuda::logger();
  log_number(2);
  log_from_line(3);
  EXPECT_EQ(lines(), (Lines{"0", "2", "3 -"}));
  EXPECT_EQ(drops(), (Drops{{kStopped, 1}}));
}

}  // namespace
}  // namespace hybridlog::core
