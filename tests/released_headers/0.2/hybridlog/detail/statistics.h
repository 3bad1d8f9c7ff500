// The figures of hybridlog::summary().
#ifndef HYBRIDLOG_DETAIL_STATISTICS_H_
#define HYBRIDLOG_DETAIL_STATISTICS_H_

#include <hybridlog/detail/text_stream.h>

#include <cstdint>
#include <cstring>
#include <ostream>
#include <string>
#include <type_traits>

namespace hybridlog::detail {
namespace {

// `Number` is double, or an integer of 64 bits, which a double would round.
template <class Number>
class Statistics {
 public:
  void add(const Number* numbers, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) add_repeated(numbers[i], 1);
  }

  void add_repeated(Number number, std::int64_t times) {
    if (times == 0) return;
    if constexpr (std::is_floating_point_v<Number>) {
      // By its bits, since -ffast-math makes std::isnan() say no.
      std::uint64_t bits = 0;
      std::memcpy(&bits, &number, sizeof(bits));
      if ((bits >> 52 & 0x7FF) == 0x7FF) {
        (bits << 12 != 0 ? nans_ : infinities_) += times;
        return;
      }
    }
    if (finite_ == 0 || number < min_) min_ = number;
    if (finite_ == 0 || number > max_) max_ = number;
    sum_ += static_cast<long double>(number) * static_cast<long double>(times);
    finite_ += times;
  }

  std::string text() const {
    return text_of([&](std::ostream& out) {
      out.imbue(std::locale::classic());
      out.precision(4);
      if (finite_ != 0) {
        out << " min=" << min_ << " max=" << max_;
        out << " mean=" << sum_ / static_cast<long double>(finite_);
      }
      out << " nan=" << nans_ << " inf=" << infinities_;
    });
  }

 private:
  Number min_ = 0;
  Number max_ = 0;
  long double sum_ = 0;
  std::int64_t finite_ = 0;
  std::int64_t nans_ = 0;
  std::int64_t infinities_ = 0;
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_STATISTICS_H_
