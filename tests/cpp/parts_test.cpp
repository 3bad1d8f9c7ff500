// The core's building blocks, each by itself.
#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "core/base/clock.h"
#include "core/base/lock.h"
#include "core/base/service_thread.h"
#include "core/registry/site.h"
#include "core/ring/counters.h"
#include "core/ring/ring.h"
#include "waiting.h"

namespace hybridlog::core {
namespace {

constexpr std::size_t kMegabyte = std::size_t{1} << 20;
constexpr int kInfo = 20;
constexpr int kWarning = 30;
constexpr int kError = 40;

// Its records are a size, a number, and then the number's low byte over and over.
class RingTest : public testing::Test {
 protected:
  struct Header {
    std::uint32_t size;
    std::uint32_t number;
  };

  bool push(std::uint32_t number, std::uint32_t size, int level = kInfo) {
    char* out = ring_.reserve(size, level);
    if (out == nullptr) return false;
    const Header header{size, number};
    std::memset(out, static_cast<char>(number), size);
    std::memcpy(out, &header, sizeof(header));
    ring_.publish(size);
    return true;
  }

  // -1 if there is none, and -2 if it is damaged.
  long pop() {
    const char* record = ring_.peek();
    if (record == nullptr) return -1;
    Header header{};
    std::memcpy(&header, record, sizeof(header));
    const bool whole = header.size == sizeof(header) ||
                       record[header.size - 1] == static_cast<char>(header.number);
    ring_.pop(header.size);
    return whole ? long{header.number} : -2;
  }

  Budget budget_{kMegabyte};
  Ring ring_{budget_, Stage::Ring, budget_.take_block(Budget::kPage, kInfo, Stage::Ring)};
};

TEST_F(RingTest, RecordIsUnseenUntilItIsPublished) {
  const char* out = ring_.reserve(8, kInfo);
  EXPECT_EQ(ring_.peek(), nullptr);
  ring_.publish(8);
  EXPECT_EQ(ring_.peek(), out);
}

TEST_F(RingTest, RecordsThatFillABlockExactlyAreKept) {
  for (std::uint32_t i = 0; i < 10; ++i) {
    ASSERT_TRUE(push(i, Budget::kPage - sizeof(Block)));
    ASSERT_EQ(pop(), i);
    ASSERT_EQ(pop(), -1);
  }
}

TEST_F(RingTest, BurstIsKeptInOrderAndTheReaderGivesItsMemoryBack) {
  std::uint32_t count = 0;
  while (push(count, 100)) ++count;
  EXPECT_GT(count, 6000U);
  for (std::uint32_t i = 0; i < count; ++i) ASSERT_EQ(pop(), i);
  EXPECT_EQ(pop(), -1);
  EXPECT_EQ(budget_.used(), budget_.block_size());
}

TEST_F(RingTest, OnlyTheLastPageOfRecordsIsNearTheEnd) {
  for (std::uint32_t i = 0; i < 200; ++i) push(i, 100);
  for (int following = 199; ring_.peek() != nullptr; --following, pop()) {
    ASSERT_EQ(ring_.is_near_end(100), following <= 40) << following;
  }
}

TEST_F(RingTest, BlockOfAHugeRecordDoesNotStay) {
  ASSERT_TRUE(push(1, 300'000));
  ring_.leave_huge_block();
  EXPECT_EQ(pop(), 1);
  EXPECT_EQ(pop(), -1);
  EXPECT_EQ(budget_.used(), Budget::kPage);
}

TEST_F(RingTest, FloodCannotUseUpABlockThatWasTakenForAnError) {
  while (push(0, 100)) {
  }
  EXPECT_TRUE(push(1, 100, kError));
  EXPECT_FALSE(push(2, 100));
  while (pop() == 0) {
  }
  EXPECT_TRUE(push(3, 100));
}

TEST_F(RingTest, ReaderSeesWholeRecordsInOrderWhileTheWriterRuns) {
  constexpr std::uint32_t kCount = 100'000;
  std::thread writer([&] {
    std::minstd_rand random(1);
    for (std::uint32_t i = 0; i < kCount; ++i) {
      const auto size = static_cast<std::uint32_t>(8 + (random() % (i % 1000 == 0 ? 20'000 : 200)));
      while (!push(i, size)) std::this_thread::yield();
    }
  });
  std::uint32_t wrong = 0;
  for (std::uint32_t i = 0; i < kCount; ++i) {
    long number = 0;
    while ((number = pop()) == -1) std::this_thread::yield();
    wrong += number != i ? 1 : 0;
  }
  writer.join();
  EXPECT_EQ(wrong, 0U);
}

// In sixteenths of the cap.
std::size_t fill(Budget& budget, int level, Stage stage) {
  while (budget.charge(Budget::kPage, level, stage)) {
  }
  return budget.used() / (budget.cap() / 16);
}

TEST(Budget, HigherLevelsMayTakeMoreAndFullRingsCanStillBeEmptied) {
  Budget budget(kMegabyte);
  EXPECT_EQ(fill(budget, kInfo, Stage::Ring), 11U);
  EXPECT_EQ(fill(budget, kInfo, Stage::Backlog), 12U);
  EXPECT_EQ(fill(budget, kWarning, Stage::Ring), 13U);
  EXPECT_EQ(fill(budget, kError, Stage::Ring), 15U);
  EXPECT_EQ(fill(budget, kError, Stage::Backlog), 16U);
}

TEST(Budget, StuckBacklogLeavesTheRingsRoom) {
  Budget budget(kMegabyte);
  EXPECT_EQ(fill(budget, kInfo, Stage::Backlog), 10U);
  EXPECT_TRUE(budget.has_room(Budget::kPage, kInfo, Stage::Ring));
}

TEST(Budget, ThreadsNeverShareABlockOrPassTheCap) {
  Budget budget(kMegabyte);
  std::atomic<int> faults{0};
  on_threads(4, [&](int id) {
    for (int round = 0; round < 20; ++round) {
      std::vector<Block*> blocks;
      while (Block* block = budget.take_block(budget.block_size(), kError, Stage::Ring)) {
        *blocks.emplace_back(block)->data() = static_cast<char>(id);
      }
      faults += budget.used() > budget.cap() ? 1 : 0;
      for (Block* block : blocks) {
        faults += *block->data() != static_cast<char>(id) ? 1 : 0;
        budget.give_back(block, Stage::Ring);
      }
    }
  });
  EXPECT_EQ(faults, 0);
  EXPECT_EQ(budget.used(), 0U);
}

TEST(RecordCounters, RecordThatSeveralHandlersLoseCountsOnce) {
  RecordCounters counters;
  for (const Serial serial : {1, 2, 1, 0, 33, 2}) counters.lose(serial);
  EXPECT_EQ(counters.lost(), 3U);
}

TEST(Clock, TicksBecomeTheTimeOfDayWithOrWithoutTheCounter) {
  for (const bool use_counter : {false, counter_is_reliable()}) {
    Clock clock(use_counter);
    for (int i = 0; i < 20; ++i) {
      const Nanoseconds before = wall_now();
      const std::uint64_t ticks = clock.ticks();
      const Nanoseconds after = wall_now();
      sleep_for(i * kMillisecond / 4);
      clock.follow(clock.ticks());
      const Nanoseconds wall = clock.to_wall(ticks);
      ASSERT_GT(wall, before - kMillisecond);
      ASSERT_LT(wall, after + kMillisecond);
    }
  }
}

TEST(Clock, NewAnchorsJitterDoesNotTurnTimeBack) {
  Clock clock(false);
  const std::uint64_t ticks = clock.ticks();
  const Nanoseconds first = clock.to_wall(ticks);
  EXPECT_EQ(clock.to_wall(ticks - 1000), first);
  EXPECT_LT(clock.to_wall(ticks - kSecond), first);
}

TEST(Lock, KeepsThreadsApart) {
  Lock lock;
  int count = 0;
  on_threads(4, [&](int) {
    for (int i = 0; i < 5000; ++i) {
      const std::lock_guard guard(lock);
      ++count;
    }
  });
  EXPECT_EQ(count, 20'000);
}

TEST(Lock, OtherThreadsGiveUpAtTheirDeadline) {
  Lock lock;
  const std::lock_guard guard(lock);
  EXPECT_TRUE(lock.held_by_this_thread());
  on_threads(1, [&](int) {
    const Nanoseconds deadline = monotonic_now() + (20 * kMillisecond);
    EXPECT_FALSE(lock.held_by_this_thread());
    EXPECT_FALSE(lock.lock_until(deadline));
    EXPECT_GE(monotonic_now(), deadline);
  });
}

TEST(Lock, DeferredSignalComesAtUnlockWithItsSender) {
  static std::atomic<int> sender{0};
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* signal, void*) { sender = signal->si_pid; };
  sigaction(SIGUSR1, &action, nullptr);
  siginfo_t signal{};
  signal.si_signo = SIGUSR1;
  signal.si_pid = 4321;
  Lock lock;
  lock.lock();
  EXPECT_TRUE(lock.defer(signal));
  EXPECT_FALSE(lock.defer(signal));
  EXPECT_EQ(sender, 0);
  lock.unlock();
  EXPECT_TRUE(eventually([] { return sender == 4321; }));
}

class ServiceThreadTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(thread_.stop(kNever)); }

  std::atomic<int> asked_{0};
  std::atomic<int> done_{0};
  std::function<bool()> is_idle_ = [this] { return done_ == asked_; };
  ServiceThread thread_{"test", [this] {
                          while (!thread_.stopping()) {
                            done_ = asked_.load();
                            thread_.park(is_idle_);
                          }
                        }};
};

TEST_F(ServiceThreadTest, NoWakeUpIsLostAcrossParkingAndStopping) {
  for (int i = 1; i <= 500; ++i) {
    asked_ = i;
    ASSERT_TRUE(thread_.wake());
    ASSERT_TRUE(eventually([&] { return done_ == i; }));
    ASSERT_TRUE(i % 50 != 0 || thread_.stop(kNever));
  }
}

// Callers skip the rings when the drain is not running, and until its last look is over a record
// may lie there that nobody was told of.
TEST_F(ServiceThreadTest, CountsAsRunningUntilItsLastLookIsOver) {
  std::atomic<bool> was_running{false};
  is_idle_ = [&] {
    was_running = thread_.is_running();
    return true;
  };
  thread_.wake();
  ASSERT_TRUE(eventually([&] { return !thread_.is_running(); }));
  thread_.stop(kNever);
  EXPECT_TRUE(was_running);
}

TEST(SiteNames, LambdaIsNamedAfterTheFunctionAroundIt) {
  const std::pair<const char*, const char*> cases[] = {
      {"plain", "plain"},
      {"run()::<lambda(int)>", "run"},
      {"ops::{anonymous}::scale(const at::Tensor&)::<lambda()>::<lambda(long int)>", "scale"},
      {"Box<T>::fill(std::function<void(int)>) const::<lambda(auto:1)> [with T = int]", "fill"},
      {"Box::~Box()::<lambda()>", "~Box"},
      {"Box::operator<(const Box&)::<lambda()>", "operator<"},
      {"auto run(int)::(anonymous class)::operator()() const", "run"},
      {"auto (anonymous namespace)::run()::(lambda at a.cpp:1:2)::operator()() const", "run"},
      {"void Functor::operator()(int)", "operator()"},
      {"<lambda()>", "operator()"},
  };
  for (const auto& [signature, name] : cases) EXPECT_EQ(enclosing_function(signature), name);
}

}  // namespace
}  // namespace hybridlog::core
