// When the latest steps began. Any thread adds one and never waits; the sampler takes them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/base/clock.h"

namespace hybridlog::core {

class StepMarks {
 public:
  struct Mark {
    std::int64_t step;
    Nanoseconds time;
  };

  void add(std::int64_t step) {
    if (is_adding_.exchange(true, std::memory_order_acquire)) return;
    const std::uint64_t count = count_.load(std::memory_order_relaxed);
    if (count == 0 || slot(count - 1).step.load(std::memory_order_relaxed) != step) {
      slot(count).step.store(step, std::memory_order_relaxed);
      slot(count).time.store(monotonic_now(), std::memory_order_relaxed);
      count_.store(count + 1, std::memory_order_release);  // pairs with count()
    }
    is_adding_.store(false, std::memory_order_release);  // pairs with the next exchange
  }

  std::uint64_t count() const { return count_.load(std::memory_order_acquire); }

  // Calls `take` with those that are new, but for any that are about to be overwritten.
  template <class Take>
  void take_new(const Take& take) {
    const std::uint64_t end = count();
    for (taken_ = end - std::min(end - taken_, kSlots / 2); taken_ < end; ++taken_) {
      const Mark mark{slot(taken_).step.load(), slot(taken_).time.load()};
      if (count() - taken_ < kSlots) take(mark);
    }
  }

 private:
  static constexpr std::uint64_t kSlots = 128;
  struct Slot {
    std::atomic<std::int64_t> step{0};
    std::atomic<Nanoseconds> time{0};
  };

  Slot& slot(std::uint64_t index) { return slots_[index % kSlots]; }

  std::array<Slot, kSlots> slots_;
  std::atomic<std::uint64_t> count_{0};
  std::atomic<bool> is_adding_{false};
  std::uint64_t taken_ = 0;  // the sampler's own
};

}  // namespace hybridlog::core
