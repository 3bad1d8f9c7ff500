// hybridlog.h, and as arguments: the types that have a fmt::formatter, and fmt::join.
//
//   LOG_INFO("losses {:.2f}", fmt::join(losses, " "));   // losses 0.50 0.25
//
// It uses whichever fmt is on your include path, from version 9 on. The core has none.
#ifndef HYBRIDLOG_FMT_H_
#define HYBRIDLOG_FMT_H_

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hybridlog/hybridlog.h>

#include <charconv>
#include <string>
#include <string_view>
#include <type_traits>

namespace hybridlog::detail {
namespace {

template <class T>
std::string fmt_text(const T& value) {
  return fmt::vformat("{}", fmt::make_format_args(value));
}

// A formatter runs at the call, and the spec is applied later. So one that takes its specs from
// fmt's formatter of a number or a string, by inheriting, has its result logged as one of those.
template <class T>
struct Formatter<T, std::enable_if_t<std::is_default_constructible_v<fmt::formatter<T>>>> {
  static void write(Encoder& out, const T& value) {
    const std::string text = fmt_text(value);
    if (add_as_any<int, unsigned, long, unsigned long, long long, unsigned long long>(out, text)) {
      return;
    }
#ifdef __cpp_lib_to_chars
    if (add_as_any<float, double, long double>(out, text)) return;
#endif
    if (inherits<std::string_view, fmt::string_view, std::string, const char*>()) {
      return out.add(text);
    }
    out.add_composite(Shape::Verbatim, text);
  }

 private:
  template <class... Bases>
  static constexpr bool inherits() {
    return (std::is_base_of_v<fmt::formatter<Bases>, fmt::formatter<T>> || ...);
  }

  template <class... Numbers>
  static bool add_as_any(Encoder& out, const std::string& text) {
    return (add_as<Numbers>(out, text) || ...);
  }

  // fmt prints the digits that read back, so nothing is lost.
  template <class Number>
  static bool add_as([[maybe_unused]] Encoder& out, [[maybe_unused]] const std::string& text) {
    if constexpr (inherits<Number>()) {
      Number number{};
      std::from_chars(text.data(), text.data() + text.size(), number);
      if (fmt_text(number) == text) {
        out.add(number);
        return true;
      }
    }
    return false;
  }
};

template <class Iterator, class End>
struct Adapter<fmt::join_view<Iterator, End, char>> {
  static void write(Encoder& out, const fmt::join_view<Iterator, End, char>& joined) {
    append_wire(out.bytes, Opening{Shape::Joined, 2});
    out.add(std::string_view(joined.sep.data(), joined.sep.size()));
    append_wire(out.bytes, Scalar<Tag::Range, std::uint32_t>{0});
    add_elements<false, std::remove_reference_t<decltype(*joined.begin)>>(out, joined.begin,
                                                                          joined.end);
  }
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_FMT_H_
