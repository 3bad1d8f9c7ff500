// The counter that stamps records, and its conversion to the time of day.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <utility>

namespace hybridlog::core {

// Nanoseconds. A deadline is a reading of monotonic_now().
using Nanoseconds = std::int64_t;
constexpr Nanoseconds kMillisecond = 1'000'000;
constexpr Nanoseconds kSecond = 1000 * kMillisecond;
constexpr Nanoseconds kNever = INT64_MAX;

inline Nanoseconds read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}
inline Nanoseconds monotonic_now() { return read_clock(CLOCK_MONOTONIC); }
inline Nanoseconds wall_now() { return read_clock(CLOCK_REALTIME); }

inline void sleep_for(Nanoseconds time) {
  const timespec span{time / kSecond, time % kSecond};
  nanosleep(&span, nullptr);
}

// How long a thread that looks every few milliseconds has waited. A long gap counts as a short one,
// since the whole process may have been stopped, and with it whoever is waited for.
class WaitTimer {
 public:
  Nanoseconds so_far() {
    const Nanoseconds now = monotonic_now();
    return total_ += std::min(now - std::exchange(last_look_, now), 100 * kMillisecond);
  }

 private:
  Nanoseconds last_look_ = monotonic_now();
  Nanoseconds total_ = 0;
};

// Whether the processor's counter runs evenly and agrees between cores.
bool counter_is_reliable();

// Any thread may call ticks(), and one thread at a time the rest.
class Clock {
 public:
  explicit Clock(bool use_counter);

  std::uint64_t ticks() const;

  // Keeps the conversion in step with the wall clock. Call it before converting ticks up to `now`.
  void follow(std::uint64_t now);
  Nanoseconds to_wall(std::uint64_t ticks);
  double nanoseconds_a_tick() const { return nanoseconds_a_tick_; }

 private:
  struct Sample {
    std::uint64_t ticks;
    Nanoseconds monotonic;
    Nanoseconds wall;
  };
  Sample sample() const;

  const bool use_counter_;
  Sample base_;       // the rate is measured from here
  Sample next_base_;  // and, once that is ten seconds old, from here
  Sample anchor_;
  double nanoseconds_a_tick_ = 1;
  std::uint64_t anchor_lifetime_ = 0;
  Nanoseconds last_ = 0;
};

}  // namespace hybridlog::core
