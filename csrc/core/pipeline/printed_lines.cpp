#include "core/pipeline/printed_lines.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace hybridlog::core {
namespace {

constexpr auto kNone = std::string_view::npos;
constexpr std::size_t kLongestLine = 65'536;

bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' && c != '\t'; }
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

std::size_t start_of_character(std::string_view text, std::size_t at) {
  while (at > 0 && continues_character(text[at])) --at;
  return at;
}

}  // namespace

void PrintedLines::add(const Entry& entry, int descriptor, std::string_view text) {
  Unfinished& to = find(entry, descriptor);
  const std::uint32_t site = to.entry.facts.site;
  to.entry.facts = entry.facts;
  to.entry.thread_name = entry.thread_name;
  if (!to.line.empty()) to.entry.facts.site = site;
  while (!text.empty()) {
    auto size =
        static_cast<std::size_t>(std::find_if(text.begin(), text.end(), is_control) - text.begin());
    if (size != 0) {
      append(to, entry, text.substr(0, size));
    } else {
      size = obey_control(to, entry, text);
    }
    text.remove_prefix(size);
  }
}

void PrintedLines::end_all() {
  for (std::size_t i = 0; i < used_; ++i) end_late(unfinished_[i]);
}

PrintedLines::Unfinished& PrintedLines::find(const Entry& entry, int descriptor) {
  Unfinished* const first = unfinished_.data();
  Unfinished* const last = first + used_;
  Unfinished* found = std::find_if(first, last, [&](const Unfinished& one) {
    return one.entry.facts.thread == entry.facts.thread && one.descriptor == descriptor;
  });
  if (found == last) {
    found = std::find_if(first, last, [](const Unfinished& one) { return one.is_idle(); });
    if (found == last && used_ < unfinished_.size()) {
      ++used_;
    } else if (found == last) {
      found = std::min_element(first, last, [](const Unfinished& one, const Unfinished& other) {
        return one.entry.facts.time < other.entry.facts.time;
      });
      end_late(*found);
    }
    found->descriptor = descriptor;
  }
  if (found->thread_name.view() != entry.thread_name) {
    end_late(*found);  // a new thread may get the id of one that has ended
    found->thread_name.clear();
    found->thread_name.append(entry.thread_name);
  }
  return *found;
}

void PrintedLines::append(Unfinished& to, const Entry& entry, std::string_view text) {
  if (std::exchange(to.is_at_start, false)) to.line.clear();
  if (to.line.empty()) to.entry.facts.site = entry.facts.site;
  to.line.append(text);
  while (to.line.size() > kLongestLine) {
    const std::size_t size = start_of_character(to.line.view(), kLongestLine);
    hand_over(to.entry, to.line.view().substr(0, size), false);
    to.line.erase(0, size);
  }
}

std::size_t PrintedLines::obey_control(Unfinished& to, const Entry& entry, std::string_view text) {
  switch (text[0]) {
    case '\n':
      move_down(to);
      return 1;
    case '\r':
      to.is_at_start = true;
      return 1;
    case '\b':
      if (!to.line.empty()) to.line.resize(start_of_character(to.line.view(), to.line.size() - 1));
      return 1;
    case '\x1b':
      if (const std::size_t size = obey_escape(to, entry, text)) return size;
      [[fallthrough]];
    default:
      append(to, entry, text.substr(0, 1));
      return 1;
  }
}

// 0 unless a whole sequence begins there.
std::size_t PrintedLines::obey_escape(Unfinished& to, const Entry& entry, std::string_view text) {
  if (text.substr(1, 1) == "]") {  // a link or a title
    const std::size_t end = text.find_first_of("\a\x1b\n", 2);
    if (end == kNone || text[end] == '\n') return 0;
    return text.substr(end, 2) == "\x1b\\" ? end + 2 : end + (text[end] == '\a' ? 1 : 0);
  }
  const std::size_t end = text.find_first_not_of("0123456789:;?", 2);
  if (text.substr(1, 1) != "[" || end == kNone || text[end] < '@' || text[end] > '~') return 0;
  const char command = text[end];
  if (command == 'A' || command == 'F') {
    std::size_t rows = 1;
    std::from_chars(text.data() + 2, text.data() + end, rows);
    for (; rows != 0 && to.rows_up < kRows; --rows) move_up(to);
    to.moving_site = entry.facts.site;
  }
  to.is_at_start |= command == 'A' || command == 'F' || command == 'G';
  return end + 1;
}

void PrintedLines::move_up(Unfinished& unfinished) {
  --unfinished.row;
  ++unfinished.rows_up;
  if (unfinished.redrawn.empty()) return;
  const std::string_view rows = unfinished.redrawn.view();
  unfinished.redrawn.resize(rows.substr(0, rows.size() - 1).rfind('\n') + 1);
}

// A line of another call's is no redraw, though it may take the row of a display that has ended.
void PrintedLines::move_down(Unfinished& unfinished) {
  const std::uint32_t site = unfinished.entry.facts.site;
  const std::uint32_t before = std::exchange(unfinished.sites[unfinished.row % kRows], site);
  if (unfinished.rows_up != 0 && (site == before || site == unfinished.moving_site)) {
    unfinished.redrawn.append(unfinished.line.view());
    unfinished.redrawn.append('\n');
    unfinished.line.clear();
  } else {
    end(unfinished, false);
  }
  ++unfinished.row;
  if (unfinished.rows_up != 0) --unfinished.rows_up;
}

void PrintedLines::end_late(Unfinished& unfinished) {
  unfinished.entry.thread_name = unfinished.thread_name.view();
  unfinished.rows_up = 0;
  end(unfinished, true);
}

void PrintedLines::end(Unfinished& unfinished, bool is_late) {
  std::string_view rest = unfinished.redrawn.view();
  for (std::size_t row = unfinished.row - std::count(rest.begin(), rest.end(), '\n'); !rest.empty();
       ++row) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    Entry entry = unfinished.entry;
    entry.facts.site = unfinished.sites[row % kRows];
    hand_over(entry, line, is_late);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  hand_over(unfinished.entry, unfinished.line.view(), is_late);
  unfinished.redrawn.clear();
  unfinished.line.clear();
}

void PrintedLines::hand_over(const Entry& entry, std::string_view line, bool is_late) {
  // A bar erases itself with spaces.
  const std::size_t last = line.find_last_not_of(' ');
  if (last != kNone) taker_.take_printed(entry, line.substr(0, last + 1), is_late);
}

}  // namespace hybridlog::core
