#include "core/base/text.h"

#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/code_points.h>

#include <algorithm>

namespace hybridlog::core {
namespace {

constexpr std::uint64_t kEachByte = 0x0101010101010101;

// These look at eight bytes at once. They set the high bit of the first byte that is as they say,
// and of none before it.
std::uint64_t not_ascii(std::uint64_t word) { return word; }
std::uint64_t below(std::uint64_t word, unsigned char limit) {
  return (word - (kEachByte * limit)) & ~word;
}
std::uint64_t equal(std::uint64_t word, unsigned char byte) {
  return below(word ^ (kEachByte * byte), 1);
}
std::uint64_t not_printable(std::uint64_t word) {
  return not_ascii(word) | below(word, ' ') | equal(word, 0x7F);
}
std::uint64_t not_plain_in_json(std::uint64_t word) {
  return not_printable(word) | equal(word, '"') | equal(word, '\\');
}

// How many bytes come before the first that `mark` marks.
template <std::uint64_t (*mark)(std::uint64_t)>
std::size_t prefix_before(std::string_view text) {
  if (text.size() < 8) {
    std::size_t at = 0;
    while (at < text.size() && (mark(static_cast<unsigned char>(text[at])) & 0x80) == 0) ++at;
    return at;
  }
  // The last word overlaps the one before.
  const std::size_t last = text.size() - 8;
  for (std::size_t at = 0;; at = std::min(at + 8, last)) {
    std::uint64_t word = 0;
    std::memcpy(&word, text.data() + at, 8);
    if (const std::uint64_t marks = mark(word) & (kEachByte * 0x80); marks != 0)
      return at + static_cast<std::size_t>(__builtin_ctzll(marks) / 8);
    if (at == last) return text.size();
  }
}

std::size_t valid_prefix(std::string_view text) {
  std::size_t at = 0;
  while ((at += prefix_before<not_ascii>(text.substr(at))) < text.size()) {
    const CodePoint next = first_code_point(text.substr(at));
    if (!next.valid) break;
    at += next.size;
  }
  return at;
}

}  // namespace

CodePoint first_code_point(std::string_view text) {
  const auto [value, size, valid] = detail::decode_first(text);
  return {value, size, valid};
}

void append_code_point(Buffer& out, std::uint32_t value) {
  if (value < 0x80) return out.append(static_cast<char>(value));
  if (value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) {
    return append_hex(out, "\\U", value, 8);
  }
  const int trailing = value < 0x800 ? 1 : (value < 0x10000 ? 2 : 3);
  out.append(static_cast<char>((0xFF80U >> trailing) | (value >> (6 * trailing))));
  for (int i = trailing - 1; i >= 0; --i) {
    out.append(static_cast<char>(0x80U | ((value >> (6 * i)) & 0x3FU)));
  }
}

void append_hex(Buffer& out, std::string_view prefix, std::uint32_t value, int digits) {
  out.append(prefix);
  while (digits-- > 0) out.append("0123456789abcdef"[(value >> (4 * digits)) & 0xFU]);
}

bool is_utf8(std::string_view text) {
  return prefix_before<not_ascii>(text) == text.size() || valid_prefix(text) == text.size();
}

void append_utf8(Buffer& out, std::string_view text) {
  while (true) {
    const std::size_t valid = valid_prefix(text);
    out.append(text.substr(0, valid));
    if (valid == text.size()) return;
    append_hex(out, "\\x", static_cast<unsigned char>(text[valid]), 2);
    text.remove_prefix(valid + 1);
  }
}

std::string_view as_utf8(std::string_view text, Buffer& spare) {
  if (is_utf8(text)) return text;
  spare.clear();
  append_utf8(spare, text);
  return spare.view();
}

std::string to_utf8(std::string_view text) {
  Buffer spare;
  return std::string(as_utf8(text, spare));
}

void append_for_terminal(Buffer& out, std::string_view text) {
  while (true) {
    const std::size_t plain = prefix_before<not_printable>(text);
    out.append({text.data(), plain});
    text.remove_prefix(plain);
    if (text.empty()) return;
    const CodePoint next = first_code_point(text);
    const bool control = next.value < 0x20 || (next.value >= 0x7F && next.value < 0xA0);
    if (!next.valid || (control && next.value != '\n' && next.value != '\t')) {
      append_hex(out, "\\x", next.value, 2);
    } else {
      out.append(text.substr(0, next.size));
    }
    text.remove_prefix(next.size);
  }
}

void append_json_escaped(Buffer& out, std::string_view text, JsonStyle style) {
  const std::string_view named = style == JsonStyle::Ascii ? "\"\\\n\r\t\b\f" : "\"\\\n\r\t";
  while (true) {
    const std::size_t plain = prefix_before<not_plain_in_json>(text);
    out.append({text.data(), plain});
    text.remove_prefix(plain);
    if (text.empty()) return;
    const auto [code, size, valid] = first_code_point(text);
    if (const std::size_t at = named.find(text[0]); at != std::string_view::npos) {
      out.append('\\');
      out.append("\"\\nrtbf"[at]);
    } else if (!valid) {
      append_hex(out, "\\\\x", code, 2);
    } else if (style == JsonStyle::Utf8 && code >= 0xA0 && code != 0x2028 && code != 0x2029) {
      out.append(text.substr(0, size));  // some readers take those two for the end of a line
    } else if (code < 0x10000) {
      append_hex(out, "\\u", code, 4);
    } else {
      append_hex(out, "\\u", 0xD800 + ((code - 0x10000) >> 10), 4);
      append_hex(out, "\\u", 0xDC00 + (code & 0x3FF), 4);
    }
    text.remove_prefix(size);
  }
}

void append_json_string(Buffer& out, std::string_view text, JsonStyle style) {
  out.append('"');
  append_json_escaped(out, text, style);
  out.append('"');
}

void finish_message(Buffer& text, Buffer& scratch) {
  if (!is_utf8(text.view())) {
    scratch.clear();
    append_utf8(scratch, text.view().substr(0, abi::kMessageLimit + 4));
    text.swap(scratch);
  }
  if (text.size() <= abi::kMessageLimit) return;
  std::size_t size = abi::kMessageLimit;
  while (detail::is_continuation(text.data()[size])) --size;
  text.resize(size);
  text.append(" [truncated: cut at 1 MiB]");
}

std::size_t columns_of(std::uint32_t code_point) { return detail::columns_of(code_point); }

}  // namespace hybridlog::core
