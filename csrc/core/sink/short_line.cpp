#include "core/sink/short_line.h"

#include <algorithm>
#include <array>

namespace hybridlog::core {
namespace {

constexpr std::string_view kCut = " [...] ";
constexpr std::size_t kDeepest = 32;
constexpr std::size_t kShortestString = 64;
constexpr std::size_t kFewestKeys = 32;  // of the record itself, and of its event

// Where the character or the escape that begins at `at` ends.
std::size_t after_character(std::string_view text, std::size_t at, bool is_json) {
  if (is_json && text[at] == '\\') {
    if (text.substr(at, 2) != "\\u") return at + 2;
    const std::string_view next = text.substr(std::min(at + 6, text.size()), 4);
    return at + (next >= "\\udc" && next <= "\\udf" ? 12 : 6);  // a surrogate pair stays whole
  }
  do ++at;
  while (at < text.size() && (text[at] & 0xC0) == 0x80);
  return at;
}

void append_ends(Buffer& out, std::string_view text, std::size_t size, bool is_json) {
  if (text.size() <= size) return out.append(text);
  const std::size_t half = (size - kCut.size()) / 2;
  std::size_t head = 0;
  std::size_t tail = 0;
  for (; tail < text.size() - half; tail = after_character(text, tail, is_json)) {
    if (tail <= half) head = tail;
  }
  out.append(text.substr(0, head));
  out.append(kCut);
  out.append(text.substr(std::min(tail, text.size())));
}

std::size_t end_of_string(std::string_view json, std::size_t at) {
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at, json.size());
}

void append_cut_json(Buffer& out, std::string_view json, std::size_t longest,
                     std::size_t most_members) {
  std::array<std::size_t, kDeepest + 1> members{};
  std::size_t depth = 0;
  std::size_t skipped_depth = 0;  // of the container whose remaining members are left out
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '"') {
      const std::size_t begin = at + 1;
      at = end_of_string(json, begin);
      if (skipped_depth != 0) continue;
      out.append('"');
      append_ends(out, json.substr(begin, at - begin), longest, true);
    } else if (c == '{' || c == '[') {
      if (++depth <= kDeepest) members[depth] = 1;
      if (skipped_depth != 0) continue;
      if (depth == kDeepest) skipped_depth = depth;
    } else if ((c == '}' || c == ']') && depth != 0) {
      if (skipped_depth == depth--) skipped_depth = 0;
      if (skipped_depth != 0) continue;
    } else {
      const std::size_t most = depth <= 2 ? std::max(most_members, kFewestKeys) : most_members;
      if (c == ',' && skipped_depth == 0 && ++members[depth] > most) skipped_depth = depth;
      if (skipped_depth != 0) continue;
    }
    out.append(c);
  }
}

}  // namespace

void shorten_text_line(Buffer& out, std::string_view line, std::size_t size) {
  out.clear();
  append_ends(out, line, size, false);
}

void shorten_json_line(Buffer& out, std::string_view line, std::size_t size) {
  for (std::size_t longest = size / 4; longest != 0; longest /= 2) {
    out.clear();
    append_cut_json(out, line, std::max(longest, kShortestString), longest);
    if (out.size() <= size) return;
  }
  shorten_text_line(out, line, size);  // a formatter of the program's own has made it
}

}  // namespace hybridlog::core
