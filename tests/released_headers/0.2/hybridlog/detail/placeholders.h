// What is known of a format string at compile time.
#ifndef HYBRIDLOG_DETAIL_PLACEHOLDERS_H_
#define HYBRIDLOG_DETAIL_PLACEHOLDERS_H_

#include <hybridlog/detail/abi.h>

#include <cstddef>

namespace hybridlog::detail {
namespace {

constexpr int kMalformed = -1;   // a lone brace, a named argument, or `{}` mixed with `{0}`
constexpr int kNotLiteral = -2;  // the first argument is a value to be logged as it is

struct Format {
  const char* text;
  std::size_t size;
  int needed;  // how many arguments, or one of the two above
};

constexpr Format kLoneValue{"{}", 2, kNotLiteral};

HYBRIDLOG_DETAIL_ANYWHERE constexpr int arguments_needed(const char* format, std::size_t size) {
  int automatic = 0;
  int numbered = 0;
  int depth = 0;
  for (std::size_t at = 0; at < size; ++at) {
    const char c = format[at];
    if (c != '{' && c != '}') continue;
    if (depth == 0 && format[at + 1] == c) {
      ++at;
    } else if (c == '}') {
      if (--depth < 0) return kMalformed;
    } else {
      if (++depth > 2) return kMalformed;
      int index = -1;
      while (format[at + 1] >= '0' && format[at + 1] <= '9' && index < 1000) {
        index = (index < 0 ? 0 : index * 10) + (format[++at] - '0');
      }
      if (format[at + 1] != '}' && format[at + 1] != ':') return kMalformed;
      if (index < 0) ++automatic;
      if (index >= numbered) numbered = index + 1;
    }
  }
  return depth != 0 || (automatic > 0 && numbered > 0) ? kMalformed : automatic + numbered;
}

// An array of char has a literal's type, so it is the spelling that tells the two apart.
HYBRIDLOG_DETAIL_ANYWHERE constexpr bool is_spelled_as_text(const char* spelling) {
  if (spelling[0] == 'u' && spelling[1] == '8') spelling += 2;
  return spelling[spelling[0] == 'R' ? 1 : 0] == '"';
}

// Which "a" + b has not.
template <class T>
constexpr bool kHasLiteralsType = false;
template <std::size_t Size>
constexpr bool kHasLiteralsType<const char (&)[Size]> = true;  // NOLINT(modernize-avoid-c-arrays)

// Takes any value, so that the branch which is not taken compiles.
struct FormatOf {
  // NOLINTBEGIN(google-explicit-constructor,modernize-avoid-c-arrays)
  template <std::size_t Size>
  HYBRIDLOG_DETAIL_ANYWHERE constexpr FormatOf(const char (&text)[Size])
      : format{text, Size - 1, arguments_needed(text, Size - 1)} {}
  template <class T>
  HYBRIDLOG_DETAIL_ANYWHERE constexpr FormatOf(const T& /*value*/) : format(kLoneValue) {}
  // NOLINTEND(google-explicit-constructor,modernize-avoid-c-arrays)

  Format format;
};

}  // namespace
}  // namespace hybridlog::detail

// A constant, which evaluates nothing but a literal.
#define HYBRIDLOG_DETAIL_FORMAT(...) HYBRIDLOG_DETAIL_FORMAT_OF(__VA_ARGS__, 0)
#define HYBRIDLOG_DETAIL_FORMAT_OF(first, ...)                 \
  (::hybridlog::detail::kHasLiteralsType<decltype((first))> && \
           ::hybridlog::detail::is_spelled_as_text(#first)     \
       ? ::hybridlog::detail::FormatOf{first}.format           \
       : ::hybridlog::detail::kLoneValue)

#endif  // HYBRIDLOG_DETAIL_PLACEHOLDERS_H_
