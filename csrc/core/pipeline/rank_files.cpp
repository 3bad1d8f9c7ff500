#include "core/pipeline/rank_files.h"

#include "core/format/encode.h"
#include "core/pipeline/route.h"

namespace hybridlog::core {
namespace {

bool takes_evidence(const Sink* sink) {
  return sink != nullptr && sink->settings().takes_events && sink->settings().layout.json;
}

}  // namespace

void RankFiles::add_printed(const Entry& entry, const SiteInfo& site) {
  Value text;
  ValueReader(entry.payload).next(text);
  if (text.bytes.empty()) return printed_.end_all();
  printed_.add(entry, site.printed_to, text.bytes);
}

// The program's own loggers may have the same names.
void RankFiles::take_printed(const Entry& entry, std::string_view line, bool is_late) {
  const SiteInfo& site = registry_.sites[entry.facts.site];
  // No filter sees a printed line's context either.
  const bool may_hide = Route(registry_.own_logger, all_screened_).may_hide();
  unfinished_field_.clear();
  if (is_late) {
    encode_bytes(unfinished_field_, Tag::Key, "unfinished");
    encode_scalar(unfinished_field_, Tag::Bool, true);
  }
  records_.describe(entry, {site, unfinished_field_.view()}, !is_late && !may_hide);
  Record& record = records_.record();
  record.logger = site.printed_to == 1 ? "stdout" : "stderr";
  record.message = line;
  if (may_hide) record.context = records_.numbers_of_context();
  for (const auto& sink : writer_.sinks()) {
    if (sink == nullptr || !sink->settings().takes_events) continue;
    if (!sink->takes_native() || !writer_.add_in_order(*sink, record, entry.facts.serial))
      writer_.add(*sink, record, entry.facts.serial, &plain_);
  }
}

std::optional<Record> RankFiles::record_of(const Event& event) {
  if (!mirror_.writes_events) return std::nullopt;
  Entry entry = records_.notice(event.message);
  if (entry.payload.empty()) return std::nullopt;
  entry.thread_name = event.thread_name;
  Call call = registry_.sites.resolve(kRuntimeSite, entry.payload);
  call.site.level = event.level;
  Record record = records_.make(entry, call);
  // No filter sees an event.
  if (Route(registry_.own_logger, mirror_.screens_all()).may_hide())
    record.context = records_.numbers_of_context();
  record.event = event.json;
  record.exception = event.exception;
  return record;
}

void RankFiles::write_event(const Event& event) {
  printed_.end_all();
  const std::optional<Record> record = record_of(event);
  if (!record) return;
  for (const auto& sink : writer_.sinks()) {
    if (sink != nullptr && sink->settings().takes_events) writer_.add(*sink, *record, 0, &plain_);
  }
  writer_.write_all();
}

void RankFiles::lay_out_event(Buffer& line, const Event& event) {
  line.clear();
  const std::optional<Record> record = record_of(event);
  if (!record) return;
  Scratch scratch;
  json_.append(line, *record, scratch);
  line.append('\n');
  if (line.failed()) line.clear();
}

void RankFiles::add_evidence(std::string_view line) {
  for (const auto& sink : writer_.sinks()) {
    if (takes_evidence(sink.get())) writer_.add_line(*sink, line, 30, 0);
  }
}

void RankFiles::begin_new_evidence_with(std::string_view line) {
  for (const auto& sink : writer_.sinks()) {
    if (takes_evidence(sink.get())) sink->target().set_header(line);
  }
}

std::uint64_t RankFiles::lost_from_evidence() const {
  std::uint64_t lost = 0;
  for (const auto& sink : writer_.sinks()) {
    if (takes_evidence(sink.get())) lost += sink->backlog().ever_lost();
  }
  return lost;
}

}  // namespace hybridlog::core
