#include "core/layout/layout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/text.h"
#include "core/format/format.h"
#include "core/format/numbers.h"
#include "core/layout/json.h"

namespace hybridlog::core {

enum class Layout::Source : std::uint8_t {
  Literal,
  Colour,
  ColourEnd,
  Time,
  Created,
  Msecs,
  Relative,
  Level,
  LevelName,
  Logger,
  Message,
  File,
  Filename,
  Module,
  Function,
  Line,
  Thread,
  ThreadName,
  Pid,
  ProcessName,
  Rank,
  Field,
  AllFields,
};

namespace {

std::string_view colour_of(std::int64_t level) {
  if (level >= 50) return "\x1b[1;31m";
  if (level >= 40) return "\x1b[31m";
  if (level >= 30) return "\x1b[33m";
  return level >= 20 ? "\x1b[32m" : "\x1b[2m";
}

std::array<char, 3> digits_of(double milliseconds) {
  const auto whole = static_cast<int>(milliseconds);
  const auto digit = [](int number) { return static_cast<char>('0' + (number % 10)); };
  return {digit(whole / 100), digit(whole / 10), digit(whole)};
}

// The field that a LogRecord has as the attribute `name`.
bool find_attribute(std::string_view encoded, std::string_view name, Value& found) {
  const std::string_view stem = name.substr(0, name.size() - 1);
  return (name.substr(stem.size()) == "_" && is_record_attribute(stem) &&
          find_field(encoded, stem, found)) ||
         (!is_record_attribute(name) && find_field(encoded, name, found));
}

bool append_integer(Buffer& out, const Value& value, Spec spec, char conversion) {
  Int128 number = 0;
  if (value.tag == Tag::Int) {
    number = value.as<std::int64_t>();
  } else if (value.tag == Tag::UInt) {
    number = value.as<std::uint64_t>();
  } else if (value.tag == Tag::Double && conversion == 'i' &&
             std::fabs(value.as<double>()) < 1e18) {
    number = static_cast<std::int64_t>(value.as<double>());
  } else {
    return false;
  }
  spec.type = conversion == 'x' ? 'x' : 'd';
  const auto magnitude = static_cast<UInt128>(number < 0 ? -number : number);
  return format_integer(out, magnitude, number < 0, spec) == nullptr;
}

bool append_float(Buffer& out, const Value& value, Spec spec, char conversion) {
  double number = NAN;
  if (value.tag == Tag::Int) number = static_cast<double>(value.as<std::int64_t>());
  if (value.tag == Tag::UInt) number = static_cast<double>(value.as<std::uint64_t>());
  if (value.tag == Tag::Double) number = value.as<double>();
  spec.type = conversion;
  return std::isfinite(number) && format_float(out, number, spec) == nullptr;
}

}  // namespace

Layout::Source Layout::source_of(const Piece& piece) {
  if (piece.conversion == 'L') return Source::Literal;
  if (piece.conversion == 'C') return Source::Colour;
  if (piece.conversion == 'R') return Source::ColourEnd;
  if (piece.conversion == 'F') return Source::AllFields;
  static constexpr std::array<std::pair<std::string_view, Source>, 18> kAttributes{{
      {"asctime", Source::Time},
      {"created", Source::Created},
      {"msecs", Source::Msecs},
      {"relativeCreated", Source::Relative},
      {"levelno", Source::Level},
      {"levelname", Source::LevelName},
      {"name", Source::Logger},
      {"message", Source::Message},
      {"pathname", Source::File},
      {"filename", Source::Filename},
      {"module", Source::Module},
      {"funcName", Source::Function},
      {"lineno", Source::Line},
      {"thread", Source::Thread},
      {"threadName", Source::ThreadName},
      {"process", Source::Pid},
      {"processName", Source::ProcessName},
      {"_rank", Source::Rank},
  }};
  for (const auto& [name, source] : kAttributes) {
    if (name == piece.text) return source;
  }
  return Source::Field;
}

Layout::Layout(const LayoutSettings& settings)
    : settings_(settings),
      time_(settings.date_format.empty() ? "%Y-%m-%d %H:%M:%S" : settings.date_format,
            settings.utc) {
  for (const Piece& piece : settings_.pieces) {
    Step step{&piece, source_of(piece), {}, piece.spec.empty()};
    Arguments none({});
    // A step that cannot be done sends each record to Python, which knows what to say.
    if (parse_spec(piece.spec, none, step.spec) != nullptr) step.piece = nullptr;
    steps_.push_back(step);
  }
  const auto count = [&](Source source) {
    return std::count_if(steps_.begin(), steps_.end(),
                         [&](const Step& step) { return step.source == source; });
  };
  uses_fields_ = count(Source::Field) + count(Source::AllFields) != 0;
  if (count(Source::Message) != 1 || count(Source::Created) + count(Source::Relative) != 0) return;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    const bool is_as_it_is = step.bare && step.piece != nullptr &&
                             (step.piece->conversion == 's' || step.piece->conversion == 'n');
    if (step.source == Source::Message && is_as_it_is) message_step_ = i;
    if (step.source == Source::Time && is_as_it_is && !message_step_) milliseconds_step_ = i;
  }
  const auto in_times = settings.date_format.empty() ? count(Source::Time) : 0;
  shows_milliseconds_ = in_times + count(Source::Msecs) != 0;
  if (in_times != 1 || count(Source::Msecs) != 0) milliseconds_step_.reset();
}

LayoutSettings Layout::plain(bool terminal) {
  LayoutSettings settings;
  settings.terminal = terminal;
  const auto add = [&](const char* before, const char* attribute) {
    settings.pieces.push_back({'L', before, ""});
    settings.pieces.push_back({'s', attribute, ""});
  };
  add("[", "asctime");
  add("][", "levelname");
  add("][rank ", "_rank");
  add("][", "name");
  add("][", "filename");
  add(":", "lineno");
  add("] ", "message");
  return settings;
}

inline void Layout::append_user_text(Buffer& out, std::string_view text) const {
  if (settings_.terminal) {
    append_for_terminal(out, text);
  } else {
    out.append(text);
  }
}

void Layout::append_time(Buffer& out, const Record& record) {
  out.append(time_.text_of(static_cast<std::int64_t>(record.created)));
  if (!settings_.date_format.empty()) return;
  out.append(',');
  out.append_object(digits_of(record.msecs));
}

bool Layout::append_value(Buffer& out, const Step& step, const Value& value, bool from_user) const {
  const char conversion = step.piece->conversion;
  const bool is_integer = value.tag == Tag::Int || value.tag == Tag::UInt;
  const bool is_text = value.tag == Tag::String;
  if (step.bare && value.tag == Tag::Int && (conversion == 'i' || conversion == 'd')) {
    append_decimal(out, value.as<std::int64_t>());
    return true;
  }
  if (conversion == 'f' || conversion == 'e' || conversion == 'g') {
    return append_float(out, value, step.spec, conversion);
  }
  if (conversion == 'd' || conversion == 'i' || conversion == 'x' ||
      (conversion == 'n' && is_integer)) {
    return append_integer(out, value, step.spec, conversion);
  }
  if (step.spec.sign != 0 || step.spec.zero || value.tag == Tag::Json) return false;
  if (conversion == 'S' && !is_text) return false;
  if (conversion == 'n' && !is_text && !step.bare &&
      (value.tag == Tag::Bool || step.spec.precision >= 0)) {
    return false;
  }
  const std::size_t start = out.size();
  if (is_text && from_user) {
    append_user_text(out, value.bytes);
  } else if (value.tag == Tag::Bool) {
    out.append(value.as_bool() ? "True" : "False");
  } else if (value.tag == Tag::Double) {
    append_python_float(out, value.as<double>());
  } else {
    format_plain(out, value);
  }
  if (step.bare) return true;
  cut_to_precision(out, start, step.spec, Measure::Characters);
  pad(out, start, step.spec, conversion == 'n' && !is_text ? '>' : '<', Measure::Characters);
  return true;
}

bool Layout::append_field(Buffer& out, const Step& step, const Record& record,
                          Scratch& scratch) const {
  Value raw;
  const std::string_view name = step.piece->text;
  if (find_attribute(record.fields, name, raw) || find_attribute(record.context, name, raw))
    return append_value(out, step, FieldValue(raw, scratch.text, scratch.spare).value(), true);
  if (!settings_.shows_missing_fields || is_record_attribute(name)) return false;
  const std::size_t start = out.size();
  out.append('-');
  Spec spec = step.spec;
  spec.zero = false;
  pad(out, start, spec, '>', Measure::Characters);
  return true;
}

void Layout::append_all_fields(Buffer& out, const Record& record, Scratch& scratch) const {
  const std::size_t start = out.size();
  append_shown_fields(out, record, scratch);
  if (!settings_.terminal) return;
  scratch.text.clear();
  scratch.text.append(out.view(start));
  out.resize(start);
  append_for_terminal(out, scratch.text.view());
}

bool Layout::append_step(Buffer& out, const Step& step, const Record& record, Scratch& scratch) {
  if (step.piece == nullptr) return false;
  const bool as_is = step.bare && step.piece->conversion == 's';
  const auto text = [&](std::string_view value, bool from_user = false) {
    if (!as_is || (from_user && settings_.terminal)) {
      return append_value(out, step, Value::of_text(value), from_user);
    }
    out.append(value);
    return true;
  };
  const auto number = [&](Tag tag, const auto& value) {
    return append_value(out, step, Value::of(tag, value), false);
  };
  switch (step.source) {
    case Source::Literal:
      out.append(step.piece->text);
      return true;
    case Source::Colour:
      out.append(colour_of(record.level));
      return true;
    case Source::ColourEnd:
      out.append("\x1b[0m");
      return true;
    case Source::Time:
      scratch.text.clear();
      append_time(as_is ? out : scratch.text, record);
      return text(scratch.text.view());
    case Source::Created:
      return number(Tag::Double, record.created);
    case Source::Msecs:
      return number(Tag::Double, record.msecs);
    case Source::Relative:
      return number(Tag::Double, record.relative);
    case Source::Level:
      return number(Tag::Int, record.level);
    case Source::LevelName:
      return text(record.level_name);
    case Source::Logger:
      return text(record.logger, true);
    case Source::Message:
      return text(record.message, true);
    case Source::File:
      return text(record.file, true);
    case Source::Filename:
      return text(record.filename, true);
    case Source::Module:
      return text(record.module.empty() ? Record::module_of(record.filename) : record.module, true);
    case Source::Function:
      return text(record.function, true);
    case Source::Line:
      return number(Tag::Int, record.line);
    case Source::Thread:
      return number(Tag::UInt, record.thread);
    case Source::ThreadName:
      return text(record.thread_name, true);
    case Source::Pid:
      return number(Tag::Int, record.pid);
    case Source::ProcessName:
      return text(record.process_name, true);
    case Source::Rank: {
      Value rank;
      return find_field(record.true_place(), "rank", rank) && append_value(out, step, rank, true);
    }
    case Source::Field:
      return append_field(out, step, record, scratch);
    case Source::AllFields:
      append_all_fields(out, record, scratch);
      return true;
  }
  return false;
}

bool Layout::append_steps(Buffer& out, const Record& record, Scratch& scratch, std::size_t first,
                          std::size_t last) {
  for (std::size_t i = first; i < last; ++i) {
    if (!append_step(out, steps_[i], record, scratch)) return false;
  }
  return true;
}

inline bool Layout::can_cache(const Record& record) const {
  return message_step_ && record.origin.site != 0 && !(uses_fields_ && record.has_fields());
}

inline LineCache::Key Layout::key_of(const Record& record) {
  time_.text_of(static_cast<std::int64_t>(record.created));
  const auto millisecond =
      static_cast<std::int64_t>(shows_milliseconds_ && !milliseconds_step_ ? record.msecs : 0);
  return {this, record.origin, (time_.version() * 1000) + millisecond};
}

inline void Layout::append_cached(Buffer& out, const Record& record,
                                  LineCache::Affixes& affixes) const {
  if (affixes.time_end != 0 && affixes.msecs != record.msecs) {
    affixes.msecs = record.msecs;
    std::memcpy(&affixes.text[affixes.time_end - 3], digits_of(record.msecs).data(), 3);
  }
  if (out.reserve(sizeof(affixes.text))) out.set_end(copy_in_blocks(out.end(), affixes.before()));
  append_user_text(out, record.message);
  out.append(affixes.after());
}

bool Layout::append_and_cache(Buffer& out, const Record& record, Scratch& scratch) {
  const LineCache::Key key = key_of(record);
  const std::size_t start = out.size();
  const std::size_t after_time = milliseconds_step_ ? *milliseconds_step_ + 1 : 0;
  if (!append_steps(out, record, scratch, 0, after_time)) return false;
  const std::size_t time_end = out.size() - start;
  if (!append_steps(out, record, scratch, after_time, *message_step_)) return false;
  const std::size_t before_size = out.size() - start;
  append_user_text(out, record.message);
  const std::size_t after = out.size();
  if (!append_steps(out, record, scratch, *message_step_ + 1, steps_.size())) return false;
  if (!out.failed())
    scratch.lines.keep(key, {out.data() + start, before_size}, out.view(after), time_end);
  return true;
}

bool Layout::append(Buffer& out, const Record& record, Scratch& scratch) {
  LineCache::Affixes* affixes = can_cache(record) ? scratch.lines.find(key_of(record)) : nullptr;
  if (affixes == nullptr) return append_uncached(out, record, scratch);
  append_cached(out, record, *affixes);  // a record with an origin has no exception or stack
  return true;
}

// Kept out of append(), so that the usual path is short.
__attribute__((noinline)) bool Layout::append_uncached(Buffer& out, const Record& record,
                                                       Scratch& scratch) {
  const std::size_t start = out.size();
  if (!(can_cache(record) ? append_and_cache(out, record, scratch)
                          : append_steps(out, record, scratch, 0, steps_.size()))) {
    out.resize(start);
    return false;
  }
  for (const std::string_view trace : {record.exception, record.stack}) {
    if (trace.empty()) continue;
    if (out.size() == start || out.view().back() != '\n') out.append('\n');
    append_user_text(out, trace);
  }
  return true;
}

}  // namespace hybridlog::core
