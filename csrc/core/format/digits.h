// Decimal digits, written straight to memory. Each function returns the end of its text, and may
// write over kDigitsRoom bytes from `to`.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace hybridlog::core {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

constexpr std::size_t kDigitsRoom = 32;
constexpr std::uint32_t kEightDigits = 100'000'000;
constexpr std::uint64_t kEightZeros = 0x3030303030303030;

// The eight digits of a number below kEightDigits, as values from 0 to 9, the first in the lowest
// byte. It divides in all parts of the word at once: into halves, into pairs, into single digits.
inline std::uint64_t split_digits(std::uint32_t number) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  const std::uint64_t fours = (number / 10000) | (std::uint64_t{number % 10000} << 32);
  const std::uint64_t hundreds = ((fours * 10486) >> 20) & 0x0000007F0000007F;
  const std::uint64_t pairs = hundreds | ((fours - (hundreds * 100)) << 16);
  const std::uint64_t tens = ((pairs * 103) >> 10) & 0x000F000F000F000F;
  return tens | ((pairs - (tens * 10)) << 8);
}

// The last `count` of those digits, from 1 to 8.
inline char* put_digits(char* to, std::uint64_t digits, int count) {
  const std::uint64_t text = (digits | kEightZeros) >> (64 - (8 * count));
  std::memcpy(to, &text, sizeof(text));
  return to + count;
}

inline char* put_decimal(char* to, std::uint64_t number) {
  if (number >= kEightDigits) return std::to_chars(to, to + kDigitsRoom, number).ptr;
  const std::uint64_t digits = split_digits(static_cast<std::uint32_t>(number));
  const int leading_zeros = __builtin_ctzll(digits | (1ULL << 56)) / 8;  // 0 keeps one digit
  return put_digits(to, digits, 8 - leading_zeros);
}

inline char* put_decimal(char* to, std::int64_t number) {
  const auto bits = static_cast<std::uint64_t>(number);
  if (number < 0) *to++ = '-';
  return put_decimal(to, number < 0 ? 0 - bits : bits);
}

// {:.4f} of a loss is the commonest of specs. For a number of ordinary size, the exact product with
// a power of ten fits 128 bits, which is several times quicker than the general method. Null for a
// number or a precision that needs that method.
inline char* put_small_fixed(char* to, double number, int precision) {
  static constexpr std::array<std::uint32_t, 9> kPowers{
      1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, kEightDigits};
  const double size = std::fabs(number);
  if (precision < 1 || precision > 8 || !(size < 1e9 && size >= 1e-12)) return nullptr;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &size, sizeof(bits));
  const int shift = 1075 - static_cast<int>(bits >> 52);
  const std::uint64_t significand = (bits & ((1ULL << 52) - 1)) | (1ULL << 52);
  const std::uint32_t scale = kPowers[precision];
  const UInt128 product = UInt128{significand} * scale;
  // In halves of the last digit. A tie, which drops only zeros, goes to the even digit.
  const auto halves = static_cast<std::uint64_t>(product >> (shift - 1));
  const bool is_exact = __builtin_ctzll(significand) + precision >= shift - 1;
  const std::uint64_t scaled = (halves + (is_exact && halves % 4 == 1 ? 0 : 1)) / 2;
  auto whole = static_cast<std::uint64_t>(static_cast<std::int64_t>(size));
  auto part = static_cast<std::uint32_t>(scaled - (whole * scale));
  if (part == scale) {
    ++whole;
    part = 0;
  }
  if (number < 0) *to++ = '-';
  to = put_decimal(to, whole);
  *to++ = '.';
  return put_digits(to, split_digits(part), precision);
}

}  // namespace hybridlog::core
