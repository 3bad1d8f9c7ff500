// Integers and floats as text, the way fmt prints them.
#pragma once

#include <type_traits>

#include "core/base/buffer.h"
#include "core/format/digits.h"
#include "core/format/spec.h"

namespace hybridlog::core {

template <class Integer>
void append_decimal(Buffer& out, Integer number) {
  using Wide = std::conditional_t<std::is_signed_v<Integer>, std::int64_t, std::uint64_t>;
  if (out.reserve(kDigitsRoom)) out.set_end(put_decimal(out.end(), Wide{number}));
}

// A point and then `part`, as `digits` digits: at most 8.
inline void append_fraction(Buffer& out, std::uint32_t part, int digits) {
  if (!out.reserve(kDigitsRoom)) return;
  *out.end() = '.';
  out.set_end(put_digits(out.end() + 1, split_digits(part), digits));
}

FormatError format_integer(Buffer& out, UInt128 magnitude, bool negative, const Spec& spec);

// For float, double and long double.
template <class Float>
FormatError format_float(Buffer& out, Float number, const Spec& spec);

// As Python's repr() prints it.
void append_python_float(Buffer& out, double number);

}  // namespace hybridlog::core
