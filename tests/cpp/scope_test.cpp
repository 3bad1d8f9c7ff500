// HYBRIDLOG_SCOPE on many threads and in any order, in a process that has no Python.
#define HYBRIDLOG_LOGGER "scoped"
#include <gtest/gtest.h>
#include <hybridlog/hybridlog.h>

#include <memory>

#include "core/api/services.h"
#include "memory_file.h"
#include "waiting.h"

namespace hybridlog::core {
namespace {

const Services& core() { return *hybridlog_private_host(HYBRIDLOG_RELEASE); }

// A scope that ends when the test says, as one in a coroutine does. The member is what the macro
// declares.
struct Suspended {
  template <std::size_t Size>
  Suspended(const char (&key)[Size], int value) : guard(field(key, value)) {}
  const detail::ScopeGuard guard;
};

class Scopes : public testing::Test {
 protected:
  void SetUp() override {
    SinkSettings settings;
    settings.native = true;
    settings.layout.pieces = {{'s', "message", ""}, {'F', "", ""}};
    core().sinks.configure_sink(sink_, settings);
    core().sinks.use_stream(sink_, file_.descriptor());
    core().config.set_logger("scoped", {"", 20, false, false, false, false, {sink_}});
    dup2(stderr_.descriptor(), STDERR_FILENO);
  }
  void TearDown() override {
    dup2(real_stderr_, STDERR_FILENO);
    close(real_stderr_);
  }

  Lines lines() {
    EXPECT_TRUE(eventually(flush));
    return file_.lines();
  }

  const MemoryFile file_;
  const MemoryFile stderr_;  // which gets every record too
  const int real_stderr_ = dup(STDERR_FILENO);
  const SinkId sink_ = core().sinks.add_sink();
};

TEST_F(Scopes, EachThreadHasItsOwnAndMayCarryAnothers) {
  HYBRIDLOG_SCOPE(field("layer", 3));
  on_threads(4, [scope = current_scope()](int id) {
    for (int i = 0; i < 300; ++i) {
      {
        const Scope copy = scope;  // NOLINT(performance-unnecessary-copy-initialization)
        HYBRIDLOG_SCOPE(copy, field("id", id), field("i", i));
        LOG_INFO("in  layer=3 id={} i={}|", id, i);
      }
      LOG_INFO("out|");
    }
  });
  const Lines all = lines();
  EXPECT_EQ(all.size(), 2400U);
  for (const std::string& line : all) {
    const std::size_t bar = line.find('|');
    ASSERT_EQ(line.substr(bar + 1), line[0] == 'i' ? line.substr(2, bar - 2) : "");
  }
}

TEST_F(Scopes, MayEndOutOfOrder) {
  auto first = std::make_unique<Suspended>("a", 1);
  auto second = std::make_unique<Suspended>("b", 2);
  auto third = std::make_unique<Suspended>("a", 3);
  LOG_INFO("all");
  second.reset();
  LOG_INFO("two");
  third.reset();
  second = std::make_unique<Suspended>("b", 4);
  first.reset();
  LOG_INFO("one");
  second.reset();
  LOG_INFO("none");
  EXPECT_EQ(lines(), (Lines{"all  b=2 a=3", "two  a=3", "one  b=4", "none"}));
}

TEST_F(Scopes, MayEndOnAnotherThreadWhileTheirsReadsThem) {
  for (int i = 0; i < 50; ++i) {
    auto scope = std::make_unique<Suspended>("a", i);
    std::thread other([&] { scope.reset(); });
    HYBRIDLOG_SCOPE(current_scope());
    other.join();
  }
  auto scope = std::make_unique<Suspended>("a", 1);
  LOG_INFO("before");
  on_threads(1, [&](int) {
    HYBRIDLOG_SCOPE(field("b", 2));
    scope.reset();
    LOG_INFO("there");
  });
  LOG_INFO("after");
  EXPECT_EQ(lines(), (Lines{"before  a=1", "there  b=2", "after"}));
}

TEST_F(Scopes, ThatOutliveTheirThreadDoNotReachTheNext) {
  std::unique_ptr<Suspended> scope;
  on_threads(1, [&](int) {
    scope = std::make_unique<Suspended>("a", 1);
    LOG_INFO("first");
  });
  on_threads(1, [](int) { LOG_INFO("next"); });
  scope.reset();
  EXPECT_EQ(lines(), (Lines{"first  a=1", "next"}));
}

// NOLINTNEXTLINE(misc-no-recursion)
void descend(int depth) {
  HYBRIDLOG_SCOPE(current_scope(), field("depth", depth));
  if (depth < 100) return descend(depth + 1);
  LOG_INFO("bottom");
}

TEST_F(Scopes, CarriedOnTheirOwnThreadDoNotPileUp) {
  HYBRIDLOG_SCOPE(field("a", 1));
  errno = EDOM;
  descend(0);
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(lines(), Lines{"bottom  a=1 depth=100"});
}

}  // namespace
}  // namespace hybridlog::core
