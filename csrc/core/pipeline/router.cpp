#include "core/pipeline/router.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

#include "core/base/text.h"
#include "core/format/encode.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

// Our own notices are shown whatever the levels.
bool is_for_history(const Entry& entry, const Call& call) {
  return entry.facts.serial != 0 &&
         call.site.level < call.site.logger->shown_from.load(std::memory_order_relaxed);
}

bool takes_evidence(const Sink* sink) {
  return sink != nullptr && sink->settings().takes_events && sink->settings().layout.json;
}

}  // namespace

void append_withheld(Buffer& out, std::string_view format) {
  append_utf8(out, format);
  out.append(" [values withheld: the program's filters could not run]");
}

Router::Router(const Registry& registry, const Mirror& mirror, SinkWriter& writer,
               PythonQueue& queue)
    : registry_(registry),
      mirror_(mirror),
      writer_(writer),
      queue_(queue),
      pid_(getpid()),
      plain_(Layout::plain(isatty(STDERR_FILENO) != 0)) {}

std::string_view Router::level_name(int level) {
  const auto known = mirror_.level_names.find(level);
  if (known != mirror_.level_names.end()) return known->second;
  level_name_.clear();
  level_name_.append("Level ");
  append_decimal(level_name_, level);
  return level_name_.view();
}

void Router::describe(const Entry& entry, const Call& call, bool is_from_ring) {
  const Record::Origin origin{is_from_ring ? entry.facts.site : kRuntimeSite, call.site.logger->id,
                              entry.thread_name.data(), epoch_};
  record_.set_time(entry.facts.time, mirror_.started);
  record_.fields = call.values;
  if (origin.site != kRuntimeSite && origin == record_.origin) return;
  record_.origin = origin;
  record_.level = call.site.level;
  record_.level_name = level_name(call.site.level);
  record_.logger = call.site.logger->name;
  record_.format = call.mllog == nullptr ? std::optional(call.site.format) : std::nullopt;
  record_.file = call.site.file;
  record_.filename = call.site.filename;
  record_.function = call.site.function;
  record_.line = call.site.line;
  record_.thread = entry.facts.thread;
  record_.thread_name = entry.thread_name;
  record_.pid = pid_;
  record_.process_name = mirror_.process_name;
  record_.context = mirror_.context;
}

void Router::add_message(const Entry& entry, const Call& call) {
  record_.message = renderer_.render(call, entry.facts.time);
}

const Record& Router::record_of(const Entry& entry, const Call& call, bool withholds) {
  describe(entry, call);
  if (!withholds || call.values.empty() || entry.facts.serial == 0) {
    add_message(entry, call);
    return record_;
  }
  withheld_.clear();
  append_withheld(withheld_, record_.format.value_or("{}"));
  record_.message = withheld_.view();
  record_.format.reset();
  record_.fields = {};
  record_.context = numbers_of_context();
  return record_;
}

std::string_view Router::numbers_of_context() {
  numbers_.clear();
  ValueReader reader(mirror_.context);
  std::string_view from = reader.rest();
  for (Value field; reader.next_field(field); from = reader.rest()) {
    if (field.tag != Tag::String && field.tag != Tag::Json)
      numbers_.append(from.substr(0, from.size() - reader.rest().size()));
  }
  return numbers_.view();
}

void Router::look_at_python() {
  all_screened_ = mirror_.screens_all();
  uses_known_routes_ = !all_screened_ && mirror_.python.load(std::memory_order_relaxed) != nullptr;
}

void Router::begin_pass(std::uint64_t epoch) {
  epoch_ = epoch;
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
      record.origin.thread != entry.thread_name.data() || record.origin.epoch != epoch_ ||
      known.is_for_history !=
          (record.level < known.logger->shown_from.load(std::memory_order_relaxed))) {
    return find_route(entry, 0);
  }
  // In two words, as it was just stored. One wide load would wait for both stores to finish.
  record.fields = {entry.payload.data(), entry.payload.size()};
  record.nanoseconds = entry.facts.time;
  if (known.needs_message) {
    record.set_time(entry.facts.time, mirror_.started);
    record.message = renderer_.render(*record.format, entry.payload);
    record.has_only_arguments = renderer_.was_simple();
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
    add_printed(entry, call.site);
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
      if (!std::exchange(is_described, true)) describe(entry, call, true);
      if (!(sink.is_history() && record_.format) && !std::exchange(has_message, true))
        add_message(entry, call);
      settled = writer_.add_in_order(sink, record_, entry.facts.serial);
      if (settled && ++writes <= sinks.size()) sinks[writes - 1] = &sink;
    }
    (settled ? settled_ : awaiting_).append_object(sink.id());
  });
  const bool has_no_handler = !for_python && awaiting_.empty() && settled_.empty();
  if (!for_python && awaiting_.empty() && !has_no_handler) {
    if (written == 0 && writes != 0 && writes <= sinks.size() &&
        registry_.sites.with_own_logger(entry.facts.site) != nullptr) {
      slot_of(entry) = {record_, call.site.logger, is_historys, has_message, writes, sinks};
    }
    return true;
  }
  bool has_lines =
      awaiting_.empty() && entry.facts.serial != 0 && route.has_only_standard_handlers();
  if (has_lines) {
    if (!route.python_takes(call.site.level)) return true;
    if (!is_described) describe(entry, call, true);
    if (!has_message) add_message(entry, call);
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

void Router::add_printed(const Entry& entry, const SiteInfo& site) {
  Value text;
  ValueReader(entry.payload).next(text);
  if (text.bytes.empty()) return printed_.end_all();
  printed_.add(entry, site.printed_to, text.bytes);
}

// Straight to the rank's files. The program's own loggers may have the same names.
void Router::take_printed(const Entry& entry, std::string_view line, bool is_late) {
  const SiteInfo& site = registry_.sites[entry.facts.site];
  // No filter sees a printed line's context either.
  const bool may_hide = Route(registry_.own_logger, all_screened_).may_hide();
  unfinished_field_.clear();
  if (is_late) {
    encode_bytes(unfinished_field_, Tag::Key, "unfinished");
    encode_scalar(unfinished_field_, Tag::Bool, true);
  }
  describe(entry, {site, unfinished_field_.view()}, !is_late && !may_hide);
  record_.logger = site.printed_to == 1 ? "stdout" : "stderr";
  record_.message = line;
  if (may_hide) record_.context = numbers_of_context();
  for (const auto& sink : writer_.sinks()) {
    if (sink == nullptr || !sink->settings().takes_events) continue;
    if (!sink->takes_native() || !writer_.add_in_order(*sink, record_, entry.facts.serial))
      writer_.add(*sink, record_, entry.facts.serial, &plain_);
  }
}

// False if none takes it.
bool Router::give_to_test_captures(const Entry& entry, const Call& call) {
  const SiteInfo& site = call.site;
  const std::string_view logger = site.logger->name;
  std::optional<std::string_view> text;
  bool is_taken = false;
  for (abi::Capture* capture : registry_.tree.test_captures) {
    if (site.level < capture->level || !capture->covers(logger)) continue;
    if (!text) text = renderer_.render(call, entry.facts.time);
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

// Of `record_`. False if a handler needs Python for it.
bool Router::lay_out_lines(const Route& route, int level) {
  lines_.clear();
  const auto add = [&](Sink& sink) {
    if (level < sink.settings().level) return true;
    const std::size_t start = StandardLines::begin_line(lines_, sink.id());
    if (!sink.lay_out(lines_, record_, writer_.scratch())) return false;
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
    record_of(entry, call);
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
  if (is_wanted)
    writer_.add(writer_.last_resort(), record_of(entry, call, route.may_hide()), serial, &plain_);
}

// With no Python, a record belongs on stderr as well as in our files; a console of ours decides
// that for itself, so a quiet rank stays quiet.
void Router::write_without_python(const Entry& entry, const Call& call, bool is_rescue) {
  if (call.site.printed_to != 0) return add_printed(entry, call.site);
  const Route route(*call.site.logger, all_screened_);
  bool covered = rescue_lines(entry, call, route);
  std::optional<bool> is_withheld;  // in `record_`, once that is made
  route.for_each_sink([&](Sink& sink, bool may_differ) {
    if (!sink.target().exists()) return;
    const bool wanted = sink.wants(call.site.level, is_for_history(entry, call));
    covered |= sink.target().is_console() || (wanted && (is_rescue || sink.is_history()));
    if (!wanted || entry.is_settled(sink.id())) return;
    if (std::exchange(is_withheld, may_differ) != may_differ) record_of(entry, call, may_differ);
    writer_.add(sink, record_, entry.facts.serial, &plain_);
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
    writer_.add(sink, record_of(entry, call, may_differ), entry.facts.serial, &plain_);
  });
  if (is_on_console) return;
  writer_.add(writer_.last_resort(), record_of(entry, call, route.may_hide()), entry.facts.serial,
              &plain_);
}

Entry Router::notice(std::string_view text) {
  const auto wires = runtime_record(&registry_.own_logger, 30, 0, "hybridlog", "", text);
  notice_.clear();
  if (notice_.reserve(size_of(wires))) {
    put_all(notice_.end(), wires);
    notice_.resize(size_of(wires));
  }
  const Entry::Facts facts{kRuntimeSite, 0, wall_now(), pthread_self(), mirror_.context_version};
  return {facts, "hybridlog", {}, notice_.view()};
}

std::optional<Record> Router::record_of(const Event& event) {
  if (!mirror_.writes_events) return std::nullopt;
  Entry entry = notice(event.message);
  if (entry.payload.empty()) return std::nullopt;
  entry.thread_name = event.thread_name;
  Call call = registry_.sites.resolve(kRuntimeSite, entry.payload);
  call.site.level = event.level;
  Record record = record_of(entry, call);
  // No filter sees an event.
  if (Route(registry_.own_logger, mirror_.screens_all()).may_hide())
    record.context = numbers_of_context();
  record.event = event.json;
  record.exception = event.exception;
  return record;
}

void Router::write_event(const Event& event) {
  printed_.end_all();
  const std::optional<Record> record = record_of(event);
  if (!record) return;
  for (const auto& sink : writer_.sinks()) {
    if (sink != nullptr && sink->settings().takes_events) writer_.add(*sink, *record, 0, &plain_);
  }
  writer_.write_all();
}

void Router::lay_out_event(Buffer& line, const Event& event) {
  line.clear();
  const std::optional<Record> record = record_of(event);
  if (!record) return;
  Scratch scratch;
  json_.append(line, *record, scratch);
  line.append('\n');
  if (line.failed()) line.clear();
}

void Router::add_evidence(std::string_view line) {
  for (const auto& sink : writer_.sinks()) {
    if (takes_evidence(sink.get())) writer_.add_line(*sink, line, 30, 0);
  }
}

void Router::begin_new_evidence_with(std::string_view line) {
  for (const auto& sink : writer_.sinks()) {
    if (takes_evidence(sink.get())) sink->target().set_header(line);
  }
}

std::uint64_t Router::lost_from_evidence() const {
  std::uint64_t lost = 0;
  for (const auto& sink : writer_.sinks()) {
    if (takes_evidence(sink.get())) lost += sink->backlog().ever_lost();
  }
  return lost;
}

}  // namespace hybridlog::core
