// SPDX-License-Identifier: Apache-2.0
// Reading and measuring UTF-8, for the core and for the text that is made without one.
#ifndef HYBRIDLOG_DETAIL_CODE_POINTS_H_
#define HYBRIDLOG_DETAIL_CODE_POINTS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hybridlog::detail {
namespace {

struct Decoded {
  std::uint32_t value;
  std::size_t size;  // 1 for a byte that is not UTF-8
  bool valid;
};

constexpr bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

// `text` must not be empty.
inline Decoded decode_first(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  const Decoded invalid{lead, 1, false};
  const std::size_t size = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  if (lead < 0xC2 || lead > 0xF4 || size > text.size()) return invalid;
  std::uint32_t value = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (!is_continuation(text[i])) return invalid;
    value = (value << 6) | (static_cast<unsigned char>(text[i]) & 0x3FU);
  }
  const bool overlong = (size == 3 && value < 0x800) || (size == 4 && value < 0x10000);
  const bool surrogate = value >= 0xD800 && value <= 0xDFFF;
  return overlong || surrogate || value > 0x10FFFF ? invalid : Decoded{value, size, true};
}

// How many columns a terminal gives the character, by std::format's estimate.
inline std::size_t columns_of(std::uint32_t code_point) {
  static constexpr struct {
    std::uint32_t first;
    std::uint32_t last;
  } kWide[] = {{0x1100, 0x115F},   {0x2329, 0x232A},  {0x2E80, 0x303E},   {0x3040, 0xA4CF},
               {0xAC00, 0xD7A3},   {0xF900, 0xFAFF},  {0xFE10, 0xFE19},   {0xFE30, 0xFE6F},
               {0xFF00, 0xFF60},   {0xFFE0, 0xFFE6},  {0x1F300, 0x1F64F}, {0x1F900, 0x1F9FF},
               {0x20000, 0x2FFFD}, {0x30000, 0x3FFFD}};
  for (const auto& range : kWide) {
    if (code_point <= range.last) return code_point >= range.first ? 2 : 1;
  }
  return 1;
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_CODE_POINTS_H_
