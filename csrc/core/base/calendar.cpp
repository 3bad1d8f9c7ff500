#include "core/base/calendar.h"

#include <atomic>
#include <ctime>
#include <utility>

namespace hybridlog::core {
namespace {

std::atomic<bool> zone_is_frozen{false};
std::atomic<long> last_offset{0};
std::atomic<const char*> last_zone{"UTC"};

bool is_leap(int year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }

// gmtime_r() takes the time zone lock too.
std::tm shifted_time(std::int64_t second, long offset, const char* zone) {
  constexpr std::int64_t kDay = 86400;
  std::int64_t day = (second + offset) / kDay;
  if ((second + offset) % kDay < 0) --day;
  const auto in_day = static_cast<int>(second + offset - (day * kDay));
  std::tm time{};
  time.tm_hour = in_day / 3600;
  time.tm_min = in_day / 60 % 60;
  time.tm_sec = in_day % 60;
  time.tm_wday = static_cast<int>(((day % 7) + 11) % 7);
  int year = 1970;
  while (day < 0) day += is_leap(--year) ? 366 : 365;
  while (day >= (is_leap(year) ? 366 : 365)) day -= is_leap(year++) ? 366 : 365;
  time.tm_year = year - 1900;
  time.tm_yday = static_cast<int>(day);
  for (const int days : {31, is_leap(year) ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30}) {
    if (day < days) break;
    day -= days;
    ++time.tm_mon;
  }
  time.tm_mday = static_cast<int>(day) + 1;
  time.tm_gmtoff = offset;
  time.tm_zone = zone;
  return time;
}

std::tm local_time(std::int64_t second) {
  if (zone_is_frozen) return shifted_time(second, last_offset, last_zone);
  const std::lock_guard guard(zone_mutex);
  std::tm time{};
  if (localtime_r(&second, &time) == nullptr) return shifted_time(second, last_offset, last_zone);
  last_offset = time.tm_gmtoff;
  last_zone = time.tm_zone;
  return time;
}

}  // namespace

SecondFormat::SecondFormat(std::string format, bool utc) : format_(std::move(format)), utc_(utc) {
  // The first call reads the zone's file, with malloc; let it be here and not in the consumer.
  // Only once, since in a forked child another library's thread may have left the lock held.
  [[maybe_unused]] static const std::tm first = local_time(std::time(nullptr));
}

void SecondFormat::format(std::int64_t second) {
  zone_ = current_zone();
  const std::tm time = utc_ ? shifted_time(second, 0, "GMT") : local_time(second);
  size_ = std::strftime(text_.data(), text_.size(), format_.c_str(), &time);
  second_ = second;
  ++version_;
}

FrozenTimeZone::FrozenTimeZone() { zone_is_frozen = true; }
FrozenTimeZone::~FrozenTimeZone() { zone_is_frozen = false; }

}  // namespace hybridlog::core
