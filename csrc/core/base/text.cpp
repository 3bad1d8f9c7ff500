#include "core/base/text.h"

#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/code_points.h>

namespace hybridlog::core {
namespace {

std::size_t ascii_prefix(std::string_view text) {
  std::size_t at = 0;
  for (; at + 8 <= text.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, text.data() + at, 8);
    if ((word & 0x8080808080808080U) != 0) break;
  }
  while (at < text.size() && static_cast<unsigned char>(text[at]) < 0x80) ++at;
  return at;
}

std::size_t valid_prefix(std::string_view text) {
  std::size_t at = 0;
  while ((at += ascii_prefix(text.substr(at))) < text.size()) {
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

bool is_utf8(std::string_view text) { return valid_prefix(text) == text.size(); }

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
  while (!text.empty()) {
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
  const auto is_plain = [](char c) { return c >= ' ' && c < 0x7F && c != '"' && c != '\\'; };
  const std::string_view named = style == JsonStyle::Ascii ? "\"\\\n\r\t\b\f" : "\"\\\n\r\t";
  while (true) {
    std::size_t plain = 0;
    while (plain < text.size() && is_plain(text[plain])) ++plain;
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
