// The texts of the exceptions in a snapshot's JSON. One that the program has not printed may hold a
// secret. Safe in a signal handler.
#pragma once

#include <string_view>

#include "core/base/buffer.h"

namespace hybridlog::core {

// The next `,"text":"..."` from `from` on, or an empty view. Inside a JSON string a quote is
// escaped, so nothing else looks like that.
inline std::string_view find_exception_text(std::string_view json, std::size_t from) {
  constexpr std::string_view kLead = R"(,"text":")";
  const std::size_t start = json.find(kLead, from);
  if (start == std::string_view::npos) return {};
  std::size_t end = start + kLead.size();
  while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
  return json.substr(start, end + 1 - start);
}

// Leaves each text from `from` on empty.
inline void erase_exception_texts(Buffer& json, std::size_t from) {
  constexpr std::size_t kEmpty = std::string_view(R"(,"text":"")").size();
  for (std::string_view text; !(text = find_exception_text(json.view(), from)).empty();) {
    from = static_cast<std::size_t>(text.data() - json.data()) + kEmpty;
    json.erase(from - 1, text.size() - kEmpty);
  }
}

inline bool has_exception_texts_of(std::string_view json, std::string_view other) {
  for (std::string_view text; !(text = find_exception_text(other, 0)).empty();) {
    if (json.find(text) == std::string_view::npos) return false;
    other.remove_prefix(static_cast<std::size_t>(text.data() - other.data()) + text.size());
  }
  return true;
}

}  // namespace hybridlog::core
