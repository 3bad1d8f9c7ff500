#include "core/base/clock.h"

#include <fcntl.h>
#include <hybridlog/detail/abi/abi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace hybridlog::core {

bool counter_is_reliable() {
#ifdef __x86_64__
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  const bool invariant = __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) != 0 && (edx & 0x100) != 0;
  // The kernel tests the counters against each other, and stops offering "tsc" if they differ.
  const int file = open("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                        O_RDONLY | O_CLOEXEC);
  if (file < 0) return invariant;
  std::array<char, 256> names{' '};
  const bool was_read = read(file, &names[1], names.size() - 2) > 0;
  close(file);
  if (!was_read) return invariant;
  return std::string_view(names.data()).find(" tsc ") != std::string_view::npos;
#else
  return true;  // the architecture requires it of cntvct
#endif
}

Clock::Clock(bool use_counter)
    : use_counter_(use_counter), base_(sample()), next_base_(base_), anchor_(base_) {}

std::uint64_t Clock::ticks() const {
  return use_counter_ ? abi::counter_ticks() : static_cast<std::uint64_t>(monotonic_now());
}

Clock::Sample Clock::sample() const {
  // The best of a few, since an interrupt may fall between the readings.
  Sample best{};
  std::uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Nanoseconds monotonic_before = monotonic_now();
    const std::uint64_t before = ticks();
    const Nanoseconds wall = wall_now();
    const std::uint64_t after = ticks();
    const auto width = static_cast<std::uint64_t>(monotonic_now() - monotonic_before);
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + ((after - before) / 2), monotonic_before + static_cast<Nanoseconds>(width / 2),
            wall};
  }
  return best;
}

void Clock::follow(std::uint64_t now) {
  if (now - anchor_.ticks < anchor_lifetime_) return;
  anchor_ = sample();
  if (anchor_.monotonic - next_base_.monotonic > 10 * kSecond) {
    base_ = next_base_;
    next_base_ = anchor_;
  }
  if (anchor_.ticks <= base_.ticks || anchor_.monotonic <= base_.monotonic) {
    base_ = next_base_ = anchor_;  // the counter was reset, as by a suspend
    return;
  }
  const std::uint64_t span = anchor_.ticks - base_.ticks;
  nanoseconds_a_tick_ =
      static_cast<double>(anchor_.monotonic - base_.monotonic) / static_cast<double>(span);
  // Never reach further from the anchor than the rate was measured over, so nothing waits for a
  // calibration and the error stays that of one sample.
  anchor_lifetime_ =
      std::min(span, static_cast<std::uint64_t>(10 * kMillisecond / nanoseconds_a_tick_));
}

Nanoseconds Clock::to_wall(std::uint64_t ticks) {
  const auto distance = static_cast<double>(static_cast<std::int64_t>(ticks - anchor_.ticks));
  const Nanoseconds wall = anchor_.wall + static_cast<Nanoseconds>(distance * nanoseconds_a_tick_);
  // A new anchor's jitter must not make time run backwards; a real step of the clock may.
  constexpr Nanoseconds kJitter = 5000;
  if (wall > last_ || wall < last_ - kJitter) last_ = wall;
  return last_;
}

}  // namespace hybridlog::core
