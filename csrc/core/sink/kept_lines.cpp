#include "core/sink/kept_lines.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace hybridlog::core {
namespace {

using Line = KeptLines::Line;
using Need = KeptLines::Need;
using Lines = KeptLines::Lines;

enum Event : std::uint8_t { kNoEvent, kRankStart, kWorkerStart, kEnd, kTrouble, kOtherEvent };

// How many of the first and the last are kept of each kind of event, and of each call's errors.
constexpr std::size_t kFirst = 4;
constexpr std::size_t kLast = 8;
constexpr std::size_t kMostChanges = 8;  // between finite and not, of each call's values

// A string has its quotes escaped, so a key cannot be found inside one.
std::string_view between(std::string_view line, std::string_view from, std::string_view to) {
  const std::size_t begin = line.find(from);
  if (begin == std::string_view::npos) return {};
  line.remove_prefix(begin + from.size());
  return line.substr(0, line.find(to));
}

std::uint32_t hash_of(std::string_view text, std::uint32_t seed = 0) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>{}(text)) + (seed * 31);
}

bool is_letter(char c) { return static_cast<unsigned char>((c | 0x20) - 'a') < 26; }

bool is_word(std::string_view word, std::string_view lower) {
  return std::equal(word.begin(), word.end(), lower.begin(), lower.end(),
                    [](char one, char other) { return (one | 0x20) == other; });
}

void count_non_finite(std::string_view text, Line& line) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t begin = at;
    while (at < text.size() && is_letter(text[at])) ++at;
    const std::string_view word = text.substr(begin, at - begin);
    if (is_word(word, "nan") || is_word(word, "nans")) ++line.nans;
    if (is_word(word, "inf") || is_word(word, "infs") || is_word(word, "infinity"))
      ++line.infinities;
  }
}

Event event_of(std::string_view name, std::string_view line) {
  const auto has = [&](std::string_view text) { return line.find(text) != std::string_view::npos; };
  if (name.empty()) return kNoEvent;
  if (name == "start") return has(R"("role":"worker")") ? kWorkerStart : kRankStart;
  if (name == "end" || name == "leave") return kEnd;
  // A parent ends its workers with a SIGTERM, for which they take no stacks.
  if (name == "signal" && has(R"("signal":"SIGTERM")") && !has(R"("threads":)")) return kEnd;
  return name == "signal" || name == "exception" || name == "caught" ? kTrouble : kOtherEvent;
}

bool is_start(const Line& line) { return line.event == kRankStart || line.event == kWorkerStart; }

void mark(Line& line, Need need) { line.need = std::min(line.need, need); }

template <class Begins, class Visit>
void for_each_run(Lines lines, const Begins& begins, const Visit& visit) {
  while (lines.size() != 0) {
    Line* const last = std::adjacent_find(lines.begin(), lines.end(), begins);
    const Lines run{lines.first, last == lines.end() ? last : last + 1};
    visit(run);
    lines.first = run.end();
  }
}

void sort_by(Lines lines, std::uint32_t Line::* key) {
  std::sort(lines.begin(), lines.end(), [key](const Line& one, const Line& other) {
    return std::tie(one.*key, one.position) < std::tie(other.*key, other.position);
  });
}

// With the line before each, since a NaN counts only if that value has been finite.
void mark_changes(Lines kind, std::uint8_t Line::* count) {
  std::size_t changes = 0;
  Line* before = nullptr;
  for (Line* line = kind.begin(); line != kind.end() && changes < kMostChanges; before = line++) {
    if (line->*count == (before == nullptr ? 0 : before->*count)) continue;
    ++changes;
    mark(*line, Need::Verdict);
    if (before != nullptr) mark(*before, Need::Verdict);
  }
}

void mark_kind(Lines kind) {
  mark(*kind.first, Need::Context);
  mark(*(kind.end() - 1), Need::Context);
  mark_changes(kind, &Line::nans);
  mark_changes(kind, &Line::infinities);
  if (kind.first->event == kNoEvent && !kind.first->is_error) return;
  for (std::size_t i = 0; i < kind.size(); ++i) {
    if (i < kFirst || i + kLast >= kind.size()) mark(kind.first[i], Need::Verdict);
  }
}

template <class Test>
void mark_last(Lines lines, const Test& test) {
  for (Line* line = lines.end(); line != lines.begin();) {
    if (test(*--line)) return mark(*line, Need::Verdict);
  }
}

bool has(Lines lines, Event event) {
  return std::any_of(lines.begin(), lines.end(), [=](auto& line) { return line.event == event; });
}

// `latest_run` is where the last rank that may still run began. Those before it were killed.
void mark_process(Lines lines, bool is_first, std::uint64_t latest_run) {
  const bool may_run =
      is_start(*lines.first) && !has(lines, kEnd) && lines.first->position >= latest_run;
  if (is_first || may_run) mark(*lines.first, Need::Always);
  for (Line& line : lines) {
    if (is_first && line.event == kEnd) mark(line, Need::Always);
  }
  if (is_start(*lines.first)) {
    mark_last(lines, [](const Line& line) { return line.event == kNoEvent; });
    mark_last(lines, [](auto& line) { return line.event == kNoEvent && line.is_main_threads; });
  }
  sort_by(lines, &Line::kind);
  for_each_run(
      lines, [](const Line& before, const Line& line) { return before.kind != line.kind; },
      mark_kind);
}

}  // namespace

void KeptLines::add(std::string_view line, std::uint64_t position) {
  if (line.rfind(R"({"time":")", 0) != 0 || line.substr(line.size() - 2) != "}\n") return;
  const std::string_view level = between(line, R"(,"levelno":)", R"(,"message":)");
  const std::string_view site = between(line, R"(,"file":)", R"(,"thread_name":)");
  const std::string_view event = level.find(R"("logger":"hybridlog")") != std::string_view::npos
                                     ? between(line, R"(,"hybridlog":{"event":")", "\"")
                                     : "";
  Line added{};
  added.position = position;
  added.process = hash_of(between(site, R"(,"host":)", R"(,"thread":)"));
  added.kind = event.empty() ? hash_of(site, hash_of(level)) : hash_of(event);
  added.size = static_cast<std::uint32_t>(line.size());
  added.event = event_of(event, line);
  added.is_error = level.find(',') >= 2 && level >= "40";
  added.is_main_threads = between(line, R"(,"thread_name":")", "\"") == "MainThread";
  added.need = Need::None;
  if (event.empty()) count_non_finite(line, added);
  has_rank_ |= added.event == kRankStart;
  lines_.append_object(added);
}

Lines KeptLines::choose(std::size_t size) {
  Lines lines{reinterpret_cast<Line*>(lines_.data()), reinterpret_cast<Line*>(lines_.end())};
  if (lines.size() == 0) return lines;
  const std::uint64_t first = lines.first->position;
  sort_by(lines, &Line::process);
  // A pid may be used again.
  const auto begins = [](const Line& before, const Line& line) {
    return before.process != line.process || is_start(line);
  };
  std::uint64_t latest_run = 0;
  for_each_run(lines, begins, [&](Lines process) {
    if (process.first->event == kRankStart && !has(process, kEnd))
      latest_run = std::max(latest_run, process.first->position);
  });
  for_each_run(lines, begins, [&](Lines process) {
    const bool is_first = process.first->position == first;
    // A long job starts millions of DataLoader workers.
    const bool is_done_worker =
        process.first->event == kWorkerStart && has(process, kEnd) && !has(process, kTrouble);
    if (is_first || !is_done_worker || !has_rank_) mark_process(process, is_first, latest_run);
  });
  lines.last = std::partition(lines.begin(), lines.end(),
                              [](const Line& line) { return line.need != Need::None; });
  std::sort(lines.begin(), lines.end(), [first](const Line& one, const Line& other) {
    return std::make_tuple(one.position != first, one.need, other.position) <
           std::make_tuple(other.position != first, other.need, one.position);
  });
  Line* last = lines.first;
  for (; last != lines.end() && last->size <= size; ++last) size -= last->size;
  lines.last = last;
  std::sort(lines.begin(), lines.end(),
            [](const Line& one, const Line& other) { return one.position < other.position; });
  return lines;
}

}  // namespace hybridlog::core
