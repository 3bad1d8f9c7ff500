#include "core/pipeline/router.h"

#include <unistd.h>

#include <cerrno>
#include <climits>
#include <optional>
#include <utility>

namespace hybridlog::core {
namespace {

// Our own notices are shown whatever the levels.
bool is_for_history(const Entry& entry, const Call& call) {
  return entry.facts.serial != 0 &&
         call.site.level < call.site.logger->shown_from.load(std::memory_order_relaxed);
}

}  // namespace

Router::Router(const Registry& registry, const Mirror& mirror, SinkWriter& writer,
               PythonQueue& queue)
    : registry_(registry),
      mirror_(mirror),
      writer_(writer),
      queue_(queue),
      plain_(Layout::plain(isatty(STDERR_FILENO) != 0)) {}

void Router::look_at_python() {
  all_screened_ = mirror_.screens_all();
  rank_files_.set_all_screened(all_screened_);
  uses_known_routes_ = !all_screened_ && mirror_.python.load(std::memory_order_relaxed) != nullptr;
}

void Router::begin_pass(std::uint64_t epoch) {
  records_.set_epoch(epoch);
  look_at_python();
}

Router::KnownRoute& Router::slot_of(const Entry& entry) {
  // Each thread's name is in a page of its own.
  const std::uintptr_t thread = reinterpret_cast<std::uintptr_t>(entry.thread_name.data()) >> 12;
  return known_routes_[(entry.facts.site + (thread * 7)) % known_routes_.size()];
}

bool Router::route_in_pass(const Entry& entry) {
  KnownRoute& known = slot_of(entry);
  Record& record = known.record;
  if (!uses_known_routes_ || record.origin.site != entry.facts.site ||
      record.origin.thread != entry.thread_name.data() || record.origin.epoch != records_.epoch() ||
      known.is_for_history !=
          (record.level < known.logger->shown_from.load(std::memory_order_relaxed))) {
    return find_route(entry, 0);
  }
  // In two words, as it was just stored. One wide load would wait for both stores to finish.
  record.fields = {entry.payload.data(), entry.payload.size()};
  record.nanoseconds = entry.facts.time;
  if (known.needs_message) {
    record.set_time(entry.facts.time, mirror_.started);
    record.message = records_.renderer().render(*record.format, entry.payload);
    record.has_only_arguments = records_.renderer().was_simple();
  }
  for (std::size_t i = 0; i < known.sink_count; ++i) {
    Sink& sink = *known.sinks[i];
    if (!sink.takes_native() || !writer_.add_in_order(sink, record, entry.facts.serial))
      return find_route(entry, i);
  }
  return true;
}

bool Router::find_route(const Entry& entry, std::size_t written) {
  if (entry.facts.serial == 0) look_at_python();  // a notice comes outside any pass
  const Call call = registry_.sites.resolve(entry.facts.site, entry.payload);
  if (call.site.printed_to != 0) {
    rank_files_.add_printed(entry, call.site);
    return true;
  }
  if (!registry_.tree.test_captures.empty() && give_to_test_captures(entry, call)) return true;
  if (mirror_.python.load(std::memory_order_relaxed) == nullptr) {
    write_without_python(entry, call, false);
    return true;
  }
  const Route route(*call.site.logger, all_screened_);
  const bool is_historys = is_for_history(entry, call);
  const bool for_python = route.is_screened() || route.has_python_handlers();
  bool is_described = false;
  bool has_message = false;
  std::array<Sink*, kMostKnownSinks> sinks{};
  std::size_t writes = 0;
  settled_.clear();
  awaiting_.clear();
  route.for_each_sink([&](Sink& sink, bool may_differ) {
    // A filter may change the record's level.
    bool settled = !sink.wants(route.is_screened() ? INT_MAX : call.site.level, is_historys);
    if (writes < written && slot_of(entry).sinks[writes] == &sink) {
      settled = true;
      ++writes;
    }
    if (!may_differ && !settled && sink.takes_native()) {
      if (!std::exchange(is_described, true)) records_.describe(entry, call, true);
      if (!(sink.is_history() && records_.record().format) && !std::exchange(has_message, true))
        records_.add_message(entry, call);
      settled = writer_.add_in_order(sink, records_.record(), entry.facts.serial);
      if (settled && ++writes <= sinks.size()) sinks[writes - 1] = &sink;
    }
    (settled ? settled_ : awaiting_).append_object(sink.id());
  });
  const bool has_no_handler = !for_python && awaiting_.empty() && settled_.empty();
  if (!for_python && awaiting_.empty() && !has_no_handler) {
    if (written == 0 && writes != 0 && writes <= sinks.size() &&
        registry_.sites.with_own_logger(entry.facts.site) != nullptr) {
      slot_of(entry) = {records_.record(), call.site.logger, is_historys,
                        has_message,       writes,           sinks};
    }
    return true;
  }
  bool has_lines =
      awaiting_.empty() && entry.facts.serial != 0 && route.has_only_standard_handlers();
  if (has_lines) {
    if (!route.python_takes(call.site.level)) return true;
    if (!is_described) records_.describe(entry, call, true);
    if (!has_message) records_.add_message(entry, call);
    has_lines = lay_out_lines(route, call.site.level);
  }
  if (mirror_.is_synchronous && has_lines && queue_.empty() &&
      can_write(StandardLines(lines_.view()))) {
    write_lines(entry, StandardLines(lines_.view()));
    return true;
  }
  if (mirror_.is_synchronous && writes == 0) {
    show(entry, call, route, 0);
    if (has_no_handler) return true;
  }
  // With no handler at all, it is for logging.lastResort to decide.
  const int level = entry.facts.serial == 0 ? 50 : call.site.level;
  if (!queue_for_python(entry, route, level, has_lines)) return false;
  if (writes == 0 || has_lines || !awaiting_.empty()) queue_.last_unwritten = queue_.pushed();
  return true;
}

// False if none takes it.
bool Router::give_to_test_captures(const Entry& entry, const Call& call) {
  const SiteInfo& site = call.site;
  const std::string_view logger = site.logger->name;
  std::optional<std::string_view> text;
  bool is_taken = false;
  for (abi::Capture* capture : registry_.tree.test_captures) {
    if (site.level < capture->level || !capture->covers(logger)) continue;
    if (!text) text = records_.renderer().render(call, entry.facts.time);
    Buffer& records = capture->records;
    if (!records.reserve(sizeof(abi::CapturedRecord) + site.file.size() + text->size())) continue;
    records.append_object(abi::CapturedRecord{site.level, site.line, logger.data(), logger.size(),
                                              nullptr, site.file.size(), nullptr, text->size()});
    records.append(site.file);
    records.append(*text);
    is_taken = true;
  }
  return is_taken;
}

// Of the current record. False if a handler needs Python for it.
bool Router::lay_out_lines(const Route& route, int level) {
  lines_.clear();
  const auto add = [&](Sink& sink) {
    if (level < sink.settings().level) return true;
    const std::size_t start = StandardLines::begin_line(lines_, sink.id());
    if (!sink.lay_out(lines_, records_.record(), writer_.scratch())) return false;
    StandardLines::end_line(lines_, start);
    return true;
  };
  return route.for_each_standard_sink(add) && !lines_.failed() && !lines_.empty() &&
         lines_.size() <= UINT32_MAX;
}

bool Router::has_current_lines(const Entry& entry) const {
  return entry.facts.lines_version == registry_.tree.route_version().load() &&
         !mirror_.has_postponed() && !mirror_.screens_all();
}

// The addresses may be stale once Python is gone, or while a change of the settings waits.
bool Router::may_bypass_stream(const Sink& sink) const {
  if (mirror_.python.load() == nullptr || mirror_.has_postponed()) return false;
  const auto is_as_it_was = [](const WatchedWord& word) {
    return word.address == nullptr || __atomic_load_n(word.address, __ATOMIC_RELAXED) == word.value;
  };
  const auto& words = sink.settings().standard.stream;
  return std::all_of(words.begin(), words.end(), is_as_it_was);
}

bool Router::can_write(StandardLines lines) {
  for (; !lines.empty(); lines.pop()) {
    Sink& sink = *writer_.sinks()[lines.front().sink];
    std::size_t room = 0;
    if (!may_bypass_stream(sink)) return false;
    if (sink.backlog().empty() && sink.target().prepare(0, room) == EBADF) return false;
  }
  return true;
}

void Router::write_lines(const Entry& entry, StandardLines lines) {
  const int level = registry_.sites.resolve(entry.facts.site, entry.payload).site.level;
  for (; !lines.empty(); lines.pop()) {
    const auto [sink, text] = lines.front();
    // Two handlers may share a stream.
    if (std::exchange(last_standard_sink_, sink) != sink) writer_.write_all();
    writer_.add_line(*writer_.sinks()[sink], text, level, entry.facts.serial);
  }
}

bool Router::rescue_lines(const Entry& entry, const Call& call, const Route& route) {
  StandardLines lines(entry.lines);
  if (!has_current_lines(entry)) {
    if (!route.has_only_standard_handlers()) return false;
    records_.make(entry, call);
    if (!lay_out_lines(route, call.site.level)) return false;
    lines = StandardLines(lines_.view());
  }
  if (!can_write(lines)) return false;
  write_lines(entry, lines);
  return true;
}

bool Router::queue_for_python(const Entry& entry, const Route& route, int level, bool has_lines) {
  Entry queued = entry;
  if (has_lines) {
    queued.lines = lines_.view();
    const Sink& first = *writer_.sinks()[StandardLines(queued.lines).front().sink];
    queued.facts.batch = first.settings().standard.batch;
    queued.facts.lines_version = registry_.tree.route_version().load();
  }
  queued.settled = settled_.view();
  queued.facts.is_standard = route.is_standard();
  queued.facts.meets_mask = route.has_mask();
  if (!queue_.push(queued, level)) return false;
  const auto* awaiting = reinterpret_cast<const SinkId*>(awaiting_.data());
  for (std::size_t i = 0; i < awaiting_.size() / sizeof(SinkId); ++i) {
    writer_.sinks()[awaiting[i]]->awaited_entry = queue_.pushed();
  }
  return true;
}

void Router::rescue(const Entry& entry) {
  look_at_python();
  write_without_python(entry, registry_.sites.resolve(entry.facts.site, entry.payload), true);
}

void Router::show(const Entry& entry) {
  look_at_python();
  const Call call = registry_.sites.resolve(entry.facts.site, entry.payload);
  show(entry, call, Route(*call.site.logger, all_screened_), 0);
}

// Not if the program has handlers for it and none would take it: a silent logger stays silent.
void Router::show(const Entry& entry, const Call& call, const Route& route, Serial serial) {
  bool is_wanted =
      entry.facts.serial == 0 || !route.has_handlers() || route.python_takes(call.site.level);
  route.for_each_sink([&](const Sink& sink, bool /*may_differ*/) {
    is_wanted |= sink.wants(call.site.level, is_for_history(entry, call));
  });
  if (is_wanted) write_to_stderr(entry, call, route, serial);
}

void Router::write_to_stderr(const Entry& entry, const Call& call, const Route& route,
                             Serial serial) {
  const bool may_hide = route.may_hide() || mirror_.stderr_has_mask;
  writer_.add(writer_.last_resort(), records_.make(entry, call, may_hide), serial, &plain_);
}

// With no Python, a record belongs on stderr as well as in our files; a console of ours decides
// that for itself, so a quiet rank stays quiet.
void Router::write_without_python(const Entry& entry, const Call& call, bool is_rescue) {
  if (call.site.printed_to != 0) return rank_files_.add_printed(entry, call.site);
  const Route route(*call.site.logger, all_screened_);
  bool covered = rescue_lines(entry, call, route);
  std::optional<bool> is_withheld;  // in the current record, once that is made
  route.for_each_sink([&](Sink& sink, bool may_differ) {
    if (!sink.target().exists()) return;
    const bool wanted = sink.wants(call.site.level, is_for_history(entry, call));
    covered |= sink.target().is_console() || (wanted && (is_rescue || sink.is_history()));
    if (!wanted || entry.is_settled(sink.id())) return;
    if (std::exchange(is_withheld, may_differ) != may_differ)
      records_.make(entry, call, may_differ);
    writer_.add(sink, records_.record(), entry.facts.serial, &plain_);
  });
  if (!covered) show(entry, call, route, entry.facts.serial);
}

void Router::write_fatal(const Entry& entry) {
  look_at_python();
  const Call call = registry_.sites.resolve(entry.facts.site, entry.payload);
  const Route route(*call.site.logger, all_screened_);
  bool is_on_console = false;
  if (rescue_lines(entry, call, route)) {
    for (StandardLines lines(lines_.view()); !lines.empty(); lines.pop())
      is_on_console |= writer_.sinks()[lines.front().sink]->target().is_console();
  }
  route.for_each_sink([&](Sink& sink, bool may_differ) {
    if (!sink.target().exists() || !sink.wants(call.site.level, false)) return;
    is_on_console |= sink.target().is_console();
    writer_.add(sink, records_.make(entry, call, may_differ), entry.facts.serial, &plain_);
  });
  if (!is_on_console) write_to_stderr(entry, call, route, entry.facts.serial);
}

}  // namespace hybridlog::core
