#include "core/layout/json.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/text.h"
#include "core/format/format.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

constexpr std::array<std::string_view, 11> kOwnKeys{"time",        "level",     "logger", "file",
                                                    "line",        "function",  "host",   "pid",
                                                    "thread_name", "exception", "stack"};

bool is_taken(std::string_view key) {
  return key == "hybridlog" || is_record_attribute(key) ||
         std::find(kOwnKeys.begin(), kOwnKeys.end(), key) != kOwnKeys.end();
}

void append_value(Buffer& out, const Value& value) {
  if (value.tag == Tag::String) {
    append_json_string(out, value.bytes);
  } else if (value.tag == Tag::Json) {
    out.append(value.bytes);
  } else if (value.tag != Tag::Double) {
    format_plain(out, value);
  } else if (const auto number = value.as<double>(); std::isfinite(number)) {
    append_python_float(out, number);
  } else if (std::isnan(number)) {
    out.append(R"("NaN")");
  } else {
    out.append(number > 0 ? R"("Infinity")" : R"("-Infinity")");
  }
}

// A record's own field hides the context's.
template <class Visit>
void for_each_field(const Record& record, Scratch& scratch, const Visit& visit) {
  for (const bool is_own : {false, true}) {
    ValueReader reader(is_own ? record.fields : record.context);
    for (Value field; reader.next_field(field);) {
      if (Value hider; !is_own && find_field(record.fields, field.key, hider)) continue;
      visit(field.key, FieldValue(field, scratch.text, scratch.spare).value());
    }
  }
}

bool is_word_in_quotes(std::string_view json) {
  constexpr std::string_view kLetters =
      "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  return json.size() > 2 && json[0] == '"' && json[1] > '9' &&
         json.find_first_not_of(kLetters, 1) == json.size() - 1;
}

void append_text(Buffer& out, std::string_view lead, std::string_view text) {
  out.append(lead);
  append_json_string(out, text);
}

template <class Integer>
void append_number(Buffer& out, std::string_view lead, Integer number) {
  out.append(lead);
  append_decimal(out, number);
}

}  // namespace

void append_shown_fields(Buffer& out, const Record& record, Scratch& scratch) {
  std::string_view gap = "  ";
  for_each_field(record, scratch, [&](std::string_view key, const Value& value) {
    if (Value own; (key == "rank" || key == "local_rank" || key == "world_size") &&
                   find_field(record.true_place(), key, own) && own.bytes == value.bytes) {
      return;
    }
    out.append(std::exchange(gap, " "));
    append_json_escaped(out, key);
    out.append(is_taken(key) ? "_=" : "=");
    const std::size_t start = out.size();
    append_value(out, value);
    if (!is_word_in_quotes(out.view(start))) return;
    out.resize(out.size() - 1);
    out.erase(start, 1);
  });
}

JsonLayout::JsonLayout() : time_("%Y-%m-%dT%H:%M:%S", true) {
  utsname system{};
  uname(&system);
  host_ = system.nodename;
}

void JsonLayout::append_time(Buffer& out, double created) {
  constexpr double kYear10000 = 253402300799;
  created = created > 0 ? std::min(created, kYear10000) : 0;
  const auto second = static_cast<std::int64_t>(created);
  const long micros = std::lrint((created - static_cast<double>(second)) * 1e6);
  const bool is_next_second = micros == 1'000'000;
  out.append(time_.text_of(second + (is_next_second ? 1 : 0)));
  append_fraction(out, static_cast<std::uint32_t>(micros), 6);
  out.append("+00:00");
}

void JsonLayout::append(Buffer& out, const Record& record, Scratch& scratch) {
  out.append(R"({"time":")");
  append_time(out, record.created);
  const LineCache::Key key{this, record.origin, 0};
  const bool is_cached = record.origin.site != 0 && !record.has_fields();
  if (const LineCache::Affixes* affixes = is_cached ? scratch.lines.find(key) : nullptr) {
    out.append(affixes->before());
    append_json_escaped(out, record.message);
    return out.append(affixes->after());
  }
  const std::size_t start = out.size();
  append_before_message(out, record);
  const std::size_t before_size = out.size() - start;
  append_json_escaped(out, record.message);
  const std::size_t after = out.size();
  append_after_message(out, record, scratch);
  if (is_cached && !out.failed()) {
    scratch.lines.keep(key, {out.data() + start, before_size}, out.view(after));
  }
}

void JsonLayout::append_before_message(Buffer& out, const Record& record) {
  append_text(out, R"(","level":)", record.level_name);
  append_number(out, R"(,"levelno":)", record.level);
  append_text(out, R"(,"logger":)", record.logger);
  out.append(R"(,"message":")");
}

void JsonLayout::append_after_message(Buffer& out, const Record& record, Scratch& scratch) const {
  append_text(out, R"(","file":)", record.file);
  append_number(out, R"(,"line":)", record.line);
  append_text(out, R"(,"function":)", record.function);
  append_text(out, R"(,"host":)", host_);
  append_number(out, R"(,"pid":)", record.pid);
  append_number(out, R"(,"thread":)", record.thread);
  append_text(out, R"(,"thread_name":)", record.thread_name);
  for_each_field(record, scratch, [&](std::string_view key, const Value& value) {
    out.append(",\"");
    append_json_escaped(out, key);
    out.append(is_taken(key) ? "_\":" : "\":");
    append_value(out, value);
  });
  if (!record.exception.empty()) append_text(out, R"(,"exception":)", record.exception);
  if (!record.stack.empty()) append_text(out, R"(,"stack":)", record.stack);
  if (!record.event.empty()) {
    out.append(R"(,"hybridlog":)");
    out.append(record.event);
  }
  out.append('}');
}

}  // namespace hybridlog::core
