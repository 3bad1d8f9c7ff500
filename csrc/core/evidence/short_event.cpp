#include "core/evidence/short_event.h"

#include <algorithm>

namespace hybridlog::core {
namespace {

constexpr std::string_view kCut = " [...] ";

// The last place at or before `at` that is not inside a character.
std::size_t boundary(std::string_view text, std::size_t at) {
  if (at >= text.size()) return text.size();
  while (at > 0 && (text[at] & 0xC0) == 0x80) --at;
  return at;
}

void append_with_short_text(Buffer& out, std::string_view json, std::size_t size) {
  constexpr std::string_view kKey = R"("text":")";
  const std::size_t key = json.find(kKey);
  if (key == json.npos) return out.append(json);
  std::size_t end = key + kKey.size();
  std::size_t cut = end;
  while (end < json.size() && json[end] != '"') {
    const bool is_escape = json[end] == '\\';
    end += json.substr(end, 2) == "\\u" ? 6 : 1 + static_cast<std::size_t>(is_escape);
    if (end - key <= size) cut = end;
  }
  out.append(json.substr(0, boundary(json, cut)));
  if (cut != end) out.append(kCut);
  out.append(json.substr(std::min(end, json.size())));
}

}  // namespace

ShortEvent::ShortEvent(const Event& whole, std::size_t size) : event_(whole) {
  const std::size_t tenth = size / 10;
  event_.message = whole.message.substr(0, boundary(whole.message, tenth));

  const std::size_t stacks = whole.json.find(R"(,"threads":)");
  append_with_short_text(json_, whole.json.substr(0, stacks), tenth);
  if (stacks != std::string_view::npos) json_.append('}');
  event_.json = json_.view();

  const std::string_view traceback = whole.exception;
  if (traceback.size() <= 8 * tenth) return;
  traceback_.append(traceback.substr(0, boundary(traceback, 3 * tenth)));
  traceback_.append(kCut);
  traceback_.append(traceback.substr(boundary(traceback, traceback.size() - (5 * tenth))));
  event_.exception = traceback_.view();
}

}  // namespace hybridlog::core
