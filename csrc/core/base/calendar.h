// Times of day as text. Each object keeps the last second, so it belongs to one thread at a time.
#pragma once

#include <array>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

namespace hybridlog::core {

// Held while we hold the C library's time zone lock, which a forked child would find locked for
// ever. fork() takes it, after config_mutex.
inline std::mutex zone_mutex;

class SecondFormat {
 public:
  // `format` is strftime's, of at most kFormatLimit bytes.
  SecondFormat(std::string format, bool utc);

  std::string_view text_of(std::int64_t second) {
    if (second != second_ || current_zone() != zone_) format(second);
    return {text_.data(), size_};
  }
  // It changes whenever that text may have.
  std::int64_t version() const { return version_; }
  void forget() { second_ = INT64_MIN; }

  static constexpr std::size_t kFormatLimit = 60;

 private:
  using Zone = std::tuple<long, const char*, const char*>;

  static Zone current_zone() { return {timezone, tzname[0], tzname[1]}; }  // which tzset() changes
  void format(std::int64_t second);

  std::string format_;
  bool utc_;
  std::int64_t second_ = INT64_MIN;
  Zone zone_{};
  std::int64_t version_ = 0;
  std::array<char, 1024> text_{};
  std::size_t size_ = 0;
};

// While one lives, local times use the last offset seen: the thread that a signal interrupted may
// hold the C library's time zone lock. Under the consumer's lock.
class FrozenTimeZone {
 public:
  FrozenTimeZone();
  FrozenTimeZone(const FrozenTimeZone&) = delete;
  FrozenTimeZone& operator=(const FrozenTimeZone&) = delete;
  ~FrozenTimeZone();
};

}  // namespace hybridlog::core
