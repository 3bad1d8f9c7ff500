#include "core/format/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace hybridlog::core {
namespace {

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

void to_upper(Buffer& out, std::size_t start) {
  for (char* c = out.data() + start; c != out.end(); ++c) {
    if (*c >= 'a' && *c <= 'z') *c = static_cast<char>(*c - 'a' + 'A');
  }
}

void append_sign(Buffer& out, bool negative, const Spec& spec) {
  if (negative) {
    out.append('-');
  } else if (spec.sign == '+' || spec.sign == ' ') {
    out.append(spec.sign);
  }
}

// Zeros go between the sign or prefix and `digits`; any other fill goes around the whole.
void pad_number(Buffer& out, std::size_t start, std::size_t digits, const Spec& spec) {
  const auto width = static_cast<std::size_t>(spec.width);
  if (!spec.zero || spec.align != 0) return pad(out, start, spec, '>');
  if (out.size() - start < width) out.insert(digits, "0", width - (out.size() - start));
}

void append_digits(Buffer& out, UInt128 number, unsigned base) {
  if (base == 10 && number <= UINT64_MAX) {
    return append_decimal(out, static_cast<std::uint64_t>(number));
  }
  std::array<char, 128> digits{};
  std::size_t at = digits.size();
  do {
    digits[--at] = "0123456789abcdef"[static_cast<unsigned>(number % base)];
    number /= base;
  } while (number != 0);
  out.append({digits.data() + at, digits.size() - at});
}

// A negative precision asks for the fewest digits that read back as `number`.
template <class Float>
void append_chars(Buffer& out, Float number, std::chars_format style, int precision) {
  const auto room = static_cast<std::size_t>(std::numeric_limits<Float>::max_exponent10 + 48 +
                                             std::max(precision, 0));
  if (!out.reserve(room)) return;
  char* first = out.end();
  const auto result = precision < 0 ? std::to_chars(first, first + room, number, style)
                                    : std::to_chars(first, first + room, number, style, precision);
  if (result.ec == std::errc()) out.resize(static_cast<std::size_t>(result.ptr - out.data()));
}

// Where the digits that begin at `start` end: at the exponent's mark, if there is one.
std::size_t end_of_digits(const Buffer& out, std::size_t start, char mark) {
  return std::min(out.view().find(mark, start), out.size());
}

void ensure_point(Buffer& out, std::size_t start, char mark) {
  if (out.view(start).find('.') != std::string_view::npos) return;
  out.insert(end_of_digits(out, start, mark), ".");
}

// Rewrites the d.ddde+xx after `start` without its exponent, if that is from -4 to below `limit`.
void drop_small_exponent(Buffer& out, std::size_t start, int limit) {
  const std::size_t mark = end_of_digits(out, start, 'e');
  if (mark == out.size()) return;
  int exponent = 0;
  std::from_chars(out.data() + mark + 2, out.end(), exponent);
  if (out.data()[mark + 1] == '-') exponent = -exponent;
  if (exponent < -4 || exponent >= limit) return;
  out.resize(mark);
  if (mark > start + 1) out.erase(start + 1, 1);
  const std::size_t digits = out.size() - start;
  if (exponent < 0) {
    out.insert(start, std::string_view("0.000").substr(0, static_cast<std::size_t>(1 - exponent)));
  } else if (const std::size_t whole = static_cast<std::size_t>(exponent) + 1; whole < digits) {
    out.insert(start + whole, ".");
  } else {
    out.insert(out.size(), "0", whole - digits);
  }
}

template <class Float>
void append_shortest(Buffer& out, Float number) {
  const std::size_t start = out.size();
  append_chars(out, number, std::chars_format::scientific, -1);
  drop_small_exponent(out, start, std::min(16, std::numeric_limits<Float>::digits10 + 1));
}

template <class Float>
void append_general(Buffer& out, Float number, int precision, bool keep_zeros) {
  if (!keep_zeros) return append_chars(out, number, std::chars_format::general, precision);
  const std::size_t start = out.size();
  precision = std::max(precision, 1);
  append_chars(out, number, std::chars_format::scientific, precision - 1);
  drop_small_exponent(out, start, precision);
}

bool append_small_fixed(Buffer& out, double number, int precision) {
  const char* end =
      out.reserve(kDigitsRoom) ? put_small_fixed(out.end(), number, precision) : nullptr;
  if (end != nullptr) out.set_end(end);
  return end != nullptr;
}

template <class Float>
void append_finite(Buffer& out, Float number, char type, const Spec& spec) {
  const int precision = spec.precision < 0 ? 6 : spec.precision;
  if (type == 'f') {
    if (sizeof(Float) <= sizeof(double) &&
        append_small_fixed(out, static_cast<double>(number), precision))
      return;
    append_chars(out, number, std::chars_format::fixed, precision);
  } else if (type == 'e') {
    append_chars(out, number, std::chars_format::scientific, precision);
  } else if (type == 'a') {
    append_chars(out, std::common_type_t<Float, double>{number}, std::chars_format::hex,
                 spec.precision);
  } else if (type == 'g' || spec.precision >= 0) {
    append_general(out, number, precision, spec.alternate);
  } else {
    append_shortest(out, number);
  }
}

}  // namespace

FormatError format_integer(Buffer& out, UInt128 magnitude, bool negative, const Spec& spec) {
  if (spec.precision >= 0) return "an integer takes no precision";
  unsigned base = 10;
  std::string_view prefix;
  if (spec.type == 'x' || spec.type == 'X') {
    base = 16;
    prefix = "0x";
  } else if (spec.type == 'b' || spec.type == 'B') {
    base = 2;
    prefix = "0b";
  } else if (spec.type == 'o') {
    base = 8;
    prefix = magnitude == 0 ? "" : "0";
  } else if (spec.type != 0 && spec.type != 'd') {
    return "the spec's type does not fit an integer";
  }
  const std::size_t start = out.size();
  append_sign(out, negative, spec);
  if (spec.alternate) out.append(prefix);
  const std::size_t digits = out.size();
  append_digits(out, magnitude, base);
  if (is_upper(spec.type)) to_upper(out, start);
  pad_number(out, start, digits, spec);
  return nullptr;
}

template <class Float>
FormatError format_float(Buffer& out, Float number, const Spec& spec) {
  const char type = is_upper(spec.type) ? static_cast<char>(spec.type - 'A' + 'a') : spec.type;
  if (type != 0 && type != 'f' && type != 'e' && type != 'g' && type != 'a') {
    return "the spec's type does not fit a float";
  }
  const std::size_t start = out.size();
  append_sign(out, std::signbit(number), spec);
  const bool finite = std::isfinite(number);
  if (finite && type == 'a') out.append("0x");
  const std::size_t digits = out.size();
  if (finite) {
    append_finite(out, std::fabs(number), type, spec);
    if (spec.alternate) ensure_point(out, digits, type == 'a' ? 'p' : 'e');
  } else {
    out.append(std::isnan(number) ? "nan" : "inf");
  }
  if (is_upper(spec.type)) to_upper(out, start);
  if (finite) {
    pad_number(out, start, digits, spec);
  } else {
    pad(out, start, spec, '>');
  }
  return nullptr;
}

template FormatError format_float(Buffer&, float, const Spec&);
template FormatError format_float(Buffer&, double, const Spec&);
template FormatError format_float(Buffer&, long double, const Spec&);

void append_python_float(Buffer& out, double number) {
  if (std::isnan(number)) return out.append("nan");
  const std::size_t start = out.size();
  format_float(out, number, Spec{});
  if (out.view(start).find_first_of(".ei") == std::string_view::npos) out.append(".0");
}

}  // namespace hybridlog::core
