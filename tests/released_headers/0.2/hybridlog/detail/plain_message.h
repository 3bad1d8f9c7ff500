// A record's text, for when there is no core. Specs are ignored.
#ifndef HYBRIDLOG_DETAIL_PLAIN_MESSAGE_H_
#define HYBRIDLOG_DETAIL_PLAIN_MESSAGE_H_

#include <hybridlog/detail/abi.h>
#include <hybridlog/detail/shapes.h>
#include <hybridlog/detail/wide_text.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace hybridlog::detail {
namespace {

// These all take their value off the front of `values`.
template <class T>
T take_scalar(std::string_view& values) {
  T scalar{};
  std::memcpy(&scalar, values.data(), sizeof(T));
  values.remove_prefix(sizeof(T));
  return scalar;
}

inline std::string take_text(std::string_view& values) {
  const auto size = take_scalar<std::uint32_t>(values);
  std::string text(values.substr(0, size));
  values.remove_prefix(size);
  return text;
}

template <class Unsigned>
std::string take_integer(std::string_view& values, bool is_signed, unsigned base = 10) {
  auto number = take_scalar<Unsigned>(values);
  const bool is_negative = is_signed && number >> ((8 * sizeof(number)) - 1) != 0;
  if (is_negative) number = 0 - number;
  std::string text;
  do {
    text.insert(0, 1, "0123456789abcdef"[static_cast<unsigned>(number % base)]);
    number /= base;
  } while (number != 0);
  return is_negative ? '-' + text : text;
}

// With the fewest digits that read back.
template <class Float, class Shown = Float>
std::string take_float(std::string_view& values) {
  const auto number = static_cast<Shown>(take_scalar<Float>(values));
  char text[40];  // NOLINT(modernize-avoid-c-arrays)
  for (int digits = sizeof(Shown) == 4 ? 6 : 15; digits <= 17; ++digits) {
    std::snprintf(text, sizeof(text), "%.*g", digits, static_cast<double>(number));
    const auto read = static_cast<Shown>(std::strtod(text, nullptr));
    if (!(read < number) && !(read > number)) break;
  }
  return text;
}

inline std::string take_code_point(std::string_view& values) {
  const auto code = take_scalar<std::uint32_t>(values);
  return utf8_of(&code, &code + 1);
}

inline std::string take_value(std::string_view& values, bool is_nested);

// `odd` follows the first value, the third and so on, and `even` the others.
inline std::string take_elements(std::string_view& values, const std::string& odd = ", ",
                                 const std::string& even = ", ", bool are_quoted = true) {
  std::string text;
  const auto count = take_scalar<std::uint32_t>(values);
  for (std::uint32_t i = 0; i < count; ++i) {
    if (i != 0) text += i % 2 != 0 ? odd : even;
    text += take_value(values, are_quoted);
  }
  return text;
}

inline std::string take_composite(std::string_view& values) {
  using abi::Shape;
  switch (take_scalar<Shape>(values)) {
    case Shape::Tuple:
      return '(' + take_elements(values) + ')';
    case Shape::Set:
      return '{' + take_elements(values) + '}';
    case Shape::Map:
      return '{' + take_elements(values, ": ") + '}';
    case Shape::Variant:
      return "variant(" + take_elements(values) + ')';
    case Shape::Joined: {
      take_scalar<std::uint32_t>(values);
      const std::string separator = take_value(values, false);
      if (static_cast<abi::Tag>(values[0]) != abi::Tag::Range) return take_value(values, false);
      values.remove_prefix(1);
      return take_elements(values, separator, separator, false);
    }
    case Shape::Complex: {
      take_scalar<std::uint32_t>(values);
      const std::string real = take_value(values, false);
      const std::string imaginary = take_value(values, false);
      return '(' + real + (imaginary[0] == '-' ? "" : "+") + imaginary + "i)";
    }
    case Shape::None:
      return take_elements(values) + "None";
    default:
      return take_elements(values, "", "", false);
  }
}

inline std::string take_value(std::string_view& values, bool is_nested) {
  using abi::Tag;
  const auto quoted = [&](char quote, const std::string& text) {
    return is_nested ? quote + text + quote : text;
  };
  const auto tag = take_scalar<Tag>(values);
  switch (tag) {
    case Tag::Bool:
      return take_scalar<bool>(values) ? "true" : "false";
    case Tag::Char:
      return quoted('\'', {take_scalar<char>(values)});
    case Tag::CodePoint:
      return quoted('\'', take_code_point(values));
    case Tag::Int:
    case Tag::UInt:
      return take_integer<std::uint64_t>(values, tag == Tag::Int);
    case Tag::Int128:
    case Tag::UInt128:
      return __extension__ take_integer<unsigned __int128>(values, tag == Tag::Int128);
    case Tag::Float:
      return take_float<float>(values);
    case Tag::Double:
      return take_float<double>(values);
    case Tag::LongDouble:
      return take_float<long double, double>(values);
    case Tag::Pointer:
      return "0x" + take_integer<std::uint64_t>(values, false, 16);
    case Tag::String:
      return quoted('"', take_text(values));
    case Tag::Range:
      return '[' + take_elements(values) + ']';
    case Tag::Composite:
      return take_composite(values);
    default:
      values = {};
      return "?";
  }
}

// Fields are no arguments.
inline std::string argument(std::string_view values, std::size_t index) {
  while (!values.empty()) {
    const bool is_field = static_cast<abi::Tag>(values[0]) == abi::Tag::Key;
    if (is_field) {
      values.remove_prefix(1);
      take_text(values);
    }
    std::string text = take_value(values, false);
    if (!is_field && index-- == 0) return text;
  }
  return {};
}

// The format has been checked at compile time.
inline std::string plain_message(const std::string& format, std::string_view values) {
  std::string text;
  std::size_t next = 0;
  int depth = 0;
  for (std::size_t at = 0; at < format.size(); ++at) {
    const char c = format[at];
    if (depth == 0 && (c == '{' || c == '}') && format[at + 1] == c) {
      text += format[at++];
    } else if (c == '{') {
      const bool is_numbered = format[at + 1] >= '0' && format[at + 1] <= '9';
      const std::size_t index = is_numbered ? std::strtoul(&format[at + 1], nullptr, 10) : next++;
      if (depth++ == 0) text += argument(values, index);
    } else if (c == '}') {
      --depth;
    } else if (depth == 0) {
      text += c;
    }
  }
  return text;
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_PLAIN_MESSAGE_H_
