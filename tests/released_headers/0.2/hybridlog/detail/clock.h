#ifndef HYBRIDLOG_DETAIL_CLOCK_H_
#define HYBRIDLOG_DETAIL_CLOCK_H_

#include <cstdint>
#ifdef _WIN32
#include <chrono>
#else
#include <ctime>  // far lighter
#endif

namespace hybridlog::detail {
namespace {

inline std::int64_t monotonic_nanoseconds() noexcept {
#ifdef _WIN32
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
#else
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (std::int64_t{now.tv_sec} * 1'000'000'000) + now.tv_nsec;
#endif
}

// True at most once in `seconds` for each `last`, which starts as 0.
// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
inline bool period_passed(std::uint64_t* last, double seconds) noexcept {
  const auto now = static_cast<std::uint64_t>(monotonic_nanoseconds());
  std::uint64_t seen = __atomic_load_n(last, __ATOMIC_RELAXED);
  if (!(seconds > 0)) return true;
  if (seen != 0 && static_cast<double>(static_cast<std::int64_t>(now - seen)) < seconds * 1e9) {
    return false;
  }
  return __atomic_compare_exchange_n(last, &seen, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_CLOCK_H_
