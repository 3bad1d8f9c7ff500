// SPDX-License-Identifier: Apache-2.0
// One value under its spec, for when there is no core. A property test holds it to the core's text.
//
// Each file of a library compiles this, so it is small and not quick. Floats go through snprintf,
// since not every standard library has a std::to_chars for them.
#ifndef HYBRIDLOG_DETAIL_PLAIN_VALUE_H_
#define HYBRIDLOG_DETAIL_PLAIN_VALUE_H_

#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/abi/shapes.h>
#include <hybridlog/detail/code_points.h>
#include <hybridlog/detail/kinds.h>
#include <hybridlog/detail/wide_text.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#define HYBRIDLOG_DETAIL_COLD __attribute__((cold, noinline)) inline

namespace hybridlog::detail {
namespace {
namespace plain {

using abi::Shape;
using abi::Tag;

struct Value {
  Tag tag;
  Shape shape;             // of a composite
  std::string_view bytes;  // a scalar's, a string's, or the encoded values in a range or composite

  bool holds_values() const { return tag == Tag::Range || tag == Tag::Composite; }
  bool is_text() const { return tag == Tag::String || tag == Tag::Char || tag == Tag::CodePoint; }
  bool is_float() const { return tag >= Tag::Float && tag <= Tag::LongDouble; }

  template <class T>
  T as() const {
    T scalar{};
    std::memcpy(&scalar, bytes.data(), sizeof(T));
    return scalar;
  }
  long double as_float() const {
    if (tag == Tag::Float) return static_cast<long double>(as<float>());
    return tag == Tag::Double ? static_cast<long double>(as<double>()) : as<long double>();
  }
};

// Takes the first value, or key, off what a call site has written.
HYBRIDLOG_DETAIL_COLD Value take(std::string_view& values) {
  Value value{static_cast<Tag>(values[0]), {}, {}};
  const Tag tag = value.tag;
  if (tag == Tag::Composite) value.shape = static_cast<Shape>(values[1]);
  values.remove_prefix(tag == Tag::Composite ? 2 : 1);
  std::size_t size = 8;
  if (tag == Tag::Bool || tag == Tag::Char) size = 1;
  if (tag == Tag::CodePoint || tag == Tag::Float) size = 4;
  if (tag == Tag::Int128 || tag == Tag::UInt128) size = 16;
  if (tag == Tag::LongDouble) size = sizeof(long double);
  if (tag == Tag::String || tag == Tag::Key || value.holds_values()) {
    size = Value{tag, {}, values}.as<std::uint32_t>();
    values.remove_prefix(4);
  }
  if (value.holds_values()) {
    std::string_view rest = values;
    for (; size > 0; --size) take(rest);
    size = values.size() - rest.size();
  }
  value.bytes = {values.data(), size};
  values.remove_prefix(size);
  return value;
}

struct Spec {
  std::string_view fill = " ";
  char align = 0;
  char sign = 0;
  bool alternate = false;
  bool zero = false;
  int width = 0;
  int precision = -1;
  char type = 0;

  bool has_number_flags() const { return sign != 0 || alternate || zero; }
  bool is_upper() const { return type >= 'A' && type <= 'Z'; }
  char lower_type() const { return is_upper() ? static_cast<char>(type - 'A' + 'a') : type; }
};

HYBRIDLOG_DETAIL_COLD void add(std::string& out, std::string_view text) { out.append(text); }

HYBRIDLOG_DETAIL_COLD void add_hex(std::string& out, std::uint32_t byte) {
  add(out, "\\x");
  for (const std::uint32_t digit : {byte / 16, byte % 16})
    add(out, {&"0123456789abcdef"[digit], 1});
}

// These three apply to what `out` holds after `start`.
HYBRIDLOG_DETAIL_COLD void pad(std::string& out, std::size_t start, const Spec& spec, char align) {
  int missing = spec.width;
  for (std::size_t at = start; at < out.size() && missing > 0;) {
    const Decoded next = decode_first({&out[at], out.size() - at});
    missing -= static_cast<int>(columns_of(next.value));
    at += next.size;
  }
  if (spec.align != 0) align = spec.align;
  const int before = align == '>' ? missing : (align == '^' ? missing / 2 : 0);
  for (int i = 0; i < missing; ++i) out.insert(i < before ? start : out.size(), spec.fill);
}

HYBRIDLOG_DETAIL_COLD void cut(std::string& out, std::size_t start, int columns) {
  while (start < out.size()) {
    const Decoded next = decode_first({&out[start], out.size() - start});
    columns -= static_cast<int>(columns_of(next.value));
    if (columns < 0) break;
    start += next.size;
  }
  out.resize(start);
}

// Zeros go between the sign or prefix and `digits`; any other fill goes around the whole.
HYBRIDLOG_DETAIL_COLD void finish_number(std::string& out, std::size_t start, std::size_t digits,
                                         const Spec& spec) {
  for (std::size_t at = start; spec.is_upper() && at < out.size(); ++at) {
    if (out[at] >= 'a' && out[at] <= 'z') out[at] = static_cast<char>(out[at] - 'a' + 'A');
  }
  const std::size_t end = start + static_cast<std::size_t>(spec.width);
  if (spec.zero && spec.align == 0 && out.size() < end) out.insert(digits, end - out.size(), '0');
  pad(out, start, spec, '>');
}

HYBRIDLOG_DETAIL_COLD void add_sign(std::string& out, bool is_negative, const Spec& spec) {
  if (is_negative || spec.sign == '+' || spec.sign == ' ') {
    add(out, {is_negative ? "-" : &spec.sign, 1});
  }
}

// Those that return a bool return false if the spec does not fit the value.
HYBRIDLOG_DETAIL_COLD bool add_text(std::string& out, std::string_view text, const Spec& spec,
                                    const char* quote) {
  const std::size_t start = out.size();
  add(out, spec.type == '?' ? quote : text);
  while (spec.type == '?' && !text.empty()) {
    const Decoded next = decode_first(text);
    const char c = text[0];
    if (c == '\n' || c == '\r' || c == '\t') {
      add(out, c == '\n' ? "\\n" : (c == '\r' ? "\\r" : "\\t"));
    } else if (!next.valid || next.value < 0x20 || (next.value >= 0x7F && next.value < 0xA0)) {
      add_hex(out, next.value);
    } else {
      if (c == *quote || c == '\\') add(out, "\\");
      add(out, {text.data(), next.size});
    }
    text.remove_prefix(next.size);
  }
  if (spec.type == '?') add(out, quote);
  if (spec.precision >= 0) cut(out, start, spec.precision);
  pad(out, start, spec, '<');
  return !spec.has_number_flags();
}

HYBRIDLOG_DETAIL_COLD bool add_integer(std::string& out, UInt128 magnitude, bool is_negative,
                                       const Spec& spec) {
  const char type = spec.lower_type();
  const unsigned base = type == 'x' ? 16 : (type == 'b' ? 2 : (type == 'o' ? 8 : 10));
  const std::size_t start = out.size();
  add_sign(out, is_negative, spec);
  if (spec.alternate && base != 10 && (base != 8 || magnitude != 0)) {
    add(out, base == 16 ? "0x" : (base == 2 ? "0b" : "0"));
  }
  const std::size_t digits = out.size();
  do {
    out.insert(digits, 1, "0123456789abcdef"[static_cast<unsigned>(magnitude % base)]);
    magnitude /= base;
  } while (magnitude != 0);
  finish_number(out, start, digits, spec);
  return base != 10 || type == 0 || type == 'd';
}

// Replaces what follows `start` with the value's magnitude, in printf's style a, e or f.
HYBRIDLOG_DETAIL_COLD void print_float(std::string& out, std::size_t start, const Value& value,
                                       char style, int precision) {
  const long double number = __builtin_fabsl(value.as_float());
  const std::size_t room = 5000 + static_cast<std::size_t>(precision < 0 ? 0 : precision);
  out.resize(start + room);
  const int size =
      style == 'a' && value.tag != Tag::LongDouble
          ? std::snprintf(&out[start], room, "%.*a", precision, static_cast<double>(number))
          : std::snprintf(&out[start], room,
                          style == 'a' ? "%.*La" : (style == 'e' ? "%.*Le" : "%.*Lf"), precision,
                          number);
  out.resize(start + static_cast<std::size_t>(size < 0 ? 0 : size));
}

HYBRIDLOG_DETAIL_COLD bool reads_back(const char* text, const Value& value) {
  const long double read =
      value.tag == Tag::Float    ? static_cast<long double>(std::strtof(text, nullptr))
      : value.tag == Tag::Double ? static_cast<long double>(std::strtod(text, nullptr))
                                 : std::strtold(text, nullptr);
  return !__builtin_islessgreater(read, __builtin_fabsl(value.as_float()));
}

// For g, and for no type: the exponent is left out if it is from -4 to below a limit.
HYBRIDLOG_DETAIL_COLD void print_general(std::string& out, std::size_t start, const Value& value,
                                         const Spec& spec) {
  const bool is_shortest = spec.type == 0 && spec.precision < 0;
  int limit = spec.precision < 0 ? 6 : (spec.precision == 0 ? 1 : spec.precision);
  int digits = is_shortest ? 0 : limit - 1;
  do {
    print_float(out, start, value, 'e', digits++);
  } while (is_shortest && digits < 40 && !reads_back(&out[start], value));
  if (is_shortest) limit = value.tag == Tag::Float ? 7 : 16;
  const auto exponent = static_cast<int>(std::strtol(&out[out.rfind('e') + 1], nullptr, 10));
  if (exponent < -4 || exponent >= limit) return;
  print_float(out, start, value, 'f', digits > exponent ? digits - 1 - exponent : 0);
}

HYBRIDLOG_DETAIL_COLD bool add_float(std::string& out, const Value& value, Spec spec) {
  const char type = spec.lower_type();
  const bool is_general = type == 0 || type == 'g';
  if (!is_general && type != 'f' && type != 'e' && type != 'a') return false;
  const std::size_t start = out.size();
  // By the text, which -ffast-math cannot assume anything about.
  char first[16] = {};  // NOLINT(modernize-avoid-c-arrays)
  const int size = std::snprintf(first, sizeof(first), "%+.0Le", value.as_float());
  add_sign(out, first[0] == '-', spec);
  std::size_t digits = out.size();
  if (size < 0 || first[1] > '9') {
    add(out, first[1] == 'i' ? "inf" : "nan");
    spec.zero = false;
  } else {
    if (is_general) {
      print_general(out, digits, value, spec);
    } else {
      print_float(out, digits, value, type, spec.precision < 0 && type != 'a' ? 6 : spec.precision);
    }
    if (type == 'a') digits += 2;
    // The locale's point, of any length, becomes a dot.
    const std::size_t point = digits + 1 + std::strspn(&out[digits + 1], "0123456789");
    const std::size_t fraction = point + std::strcspn(&out[point], "0123456789abcdefp");
    std::size_t end = fraction + std::strcspn(&out[fraction], type == 'a' ? "p" : "e");
    while (is_general && !spec.alternate && end > fraction && out[end - 1] == '0') {
      out.erase(--end, 1);
    }
    out.replace(point, fraction - point, end > fraction || spec.alternate ? 1 : 0, '.');
  }
  finish_number(out, start, digits, spec);
  return true;
}

// For a value that holds no others.
HYBRIDLOG_DETAIL_COLD bool add_single(std::string& out, const Value& value, Spec spec) {
  const Tag tag = value.tag;
  const char type = spec.type;
  if (value.is_float()) return add_float(out, value, spec);
  if (tag == Tag::String) {
    return (type == 0 || type == 's' || type == '?') && add_text(out, value.bytes, spec, "\"");
  }
  if (spec.precision >= 0) return false;
  const std::size_t size = value.bytes.size();
  UInt128 number = size == 1   ? value.as<std::uint8_t>()
                   : size == 4 ? value.as<std::uint32_t>()
                   : size == 8 ? value.as<std::uint64_t>()
                               : value.as<UInt128>();
  if (tag == Tag::Int) number = static_cast<UInt128>(Int128{value.as<std::int64_t>()});
  if (tag == Tag::Bool && (type == 0 || type == 's')) {
    return add_text(out, number != 0 ? "true" : "false", spec, "");
  }
  if (tag == Tag::Pointer) {
    if ((type != 0 && type != 'p') || spec.sign != 0 || spec.alternate) return false;
    spec.type = 'x';
    spec.alternate = true;
  } else if (value.is_text() ? type == 0 || type == 'c' || type == '?'
                             : type == 'c' && tag != Tag::Bool && number <= 0xFF) {
    const auto code = static_cast<std::uint32_t>(number);
    const auto byte = static_cast<char>(code);
    if (tag != Tag::CodePoint) return add_text(out, {&byte, 1}, spec, "'");
    return add_text(out, utf8_of(&code, &code + 1), spec, "'");
  }
  const bool is_negative = (tag == Tag::Int || tag == Tag::Int128) && number >> 127 != 0;
  return add_integer(out, is_negative ? 0 - number : number, is_negative, spec);
}

}  // namespace plain
}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_PLAIN_VALUE_H_
