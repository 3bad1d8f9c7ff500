// A call site's format, parsed once. Most have only {} and {:.4f}, over integers, strings and
// floats, and are filled in here. All others are left to format_message().
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/base/buffer.h"

namespace hybridlog::core {

// All zeros is one that has parsed nothing.
class SimpleFormat {
 public:
  // A format is known by its address, so its text must never change.
  bool is_of(std::string_view format) const {
    return format.data() == source_ && format.size() == source_size_;
  }
  void parse(std::string_view format);

  // Appends what format_message() would, which is valid UTF-8 within the message limit. False, with
  // nothing appended, if the format or a value is not simple, or some values are not arguments.
  bool fill(Buffer& out, std::string_view values) const;

 private:
  static constexpr std::size_t kTextLimit = 160;
  static constexpr std::size_t kPieceLimit = 12;

  // Some text, and then a value unless it is the last piece.
  struct Piece {
    std::uint8_t start;
    std::uint8_t size;
    std::uint8_t precision;  // 0 for {}
  };

  const char* source_;
  std::size_t source_size_;
  std::uint8_t piece_count_;  // 0 if the format is not simple
  std::array<Piece, kPieceLimit> pieces_;
  std::array<char, kTextLimit + kCopyBlock> text_;
};

}  // namespace hybridlog::core
