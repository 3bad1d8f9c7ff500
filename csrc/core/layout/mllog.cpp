#include "core/layout/mllog.h"

#include <cmath>

#include "core/base/text.h"
#include "core/format/format.h"
#include "core/format/numbers.h"
#include "core/format/values.h"

namespace hybridlog::core {
namespace {

void append_string(Buffer& out, std::string_view text) {
  append_json_string(out, text, JsonStyle::Ascii);
}

void append_number(Buffer& out, double number) {
  if (std::isnan(number)) return out.append("NaN");
  if (std::isinf(number)) return out.append(number > 0 ? "Infinity" : "-Infinity");
  append_python_float(out, number);
}

void append_as_text(Buffer& out, const Value& value, Buffer& scratch) {
  scratch.clear();
  format_plain(scratch, value);
  append_string(out, scratch.view());
}

void append_value(Buffer& out, const Value& value, Buffer& scratch);

void append_list(Buffer& out, const Value& list, Buffer& scratch) {
  out.append('[');
  ValueReader elements(list.bytes);
  Value element;
  for (bool first = true; elements.next(element); first = false) {
    if (!first) out.append(", ");
    append_value(out, element, scratch);
  }
  out.append(']');
}

void append_object(Buffer& out, const Value& map, Buffer& scratch) {
  out.append('{');
  ValueReader elements(map.bytes);
  Value key;
  Value value;
  for (bool first = true; elements.next(key) && elements.next(value); first = false) {
    if (!first) out.append(", ");
    append_as_text(out, key, scratch);
    out.append(": ");
    append_value(out, value, scratch);
  }
  out.append('}');
}

void append_composite(Buffer& out, const Value& value, Buffer& scratch) {
  if (value.is(Shape::Tuple) || value.is(Shape::Set)) return append_list(out, value, scratch);
  if (value.is(Shape::Map)) return append_object(out, value, scratch);
  if (value.is(Shape::None)) return out.append("null");
  if (Value held; value.is(Shape::Variant) && ValueReader(value.bytes).next(held)) {
    return append_value(out, held, scratch);
  }
  append_as_text(out, value, scratch);
}

void append_value(Buffer& out, const Value& value, Buffer& scratch) {
  switch (value.tag) {
    case Tag::Bool:
    case Tag::Int:
    case Tag::UInt:
    case Tag::Int128:
    case Tag::UInt128:
      return format_plain(out, value);
    case Tag::Float:
      return append_number(out, value.as<float>());
    case Tag::Double:
      return append_number(out, value.as<double>());
    case Tag::LongDouble:
      return append_number(out, static_cast<double>(value.as<long double>()));
    case Tag::Range:
      return append_list(out, value, scratch);
    case Tag::Composite:
      return append_composite(out, value, scratch);
    default:
      if (value.tag == Tag::Pointer && value.as<std::uint64_t>() == 0) return out.append("null");
      return append_as_text(out, value, scratch);
  }
}

void append_metadata(Buffer& out, const Call& call, Buffer& scratch) {
  const std::string_view root = call.mllog->root_prefix;
  std::string_view path = call.site.file;
  if (path.substr(0, root.size()) == root) path.remove_prefix(root.size());
  const std::int64_t line_number = call.site.line;
  Value file = Value::of_text(path);
  Value line = Value::of(Tag::Int, line_number);
  find_field(call.values, "file", file);
  find_field(call.values, "lineno", line);
  out.append(R"({"file": )");
  append_value(out, file, scratch);
  out.append(R"(, "lineno": )");
  append_value(out, line, scratch);

  // As in a dict, a key that is given twice keeps its first place and its last value.
  ValueReader reader(call.values);
  std::string_view before;
  for (Value field; reader.next_field(field);) {
    if (field.key != "file" && field.key != "lineno" && !find_field(before, field.key, field)) {
      find_field(reader.rest(), field.key, field);
      out.append(", ");
      append_string(out, field.key);
      out.append(": ");
      append_value(out, field, scratch);
    }
    before = call.values.substr(0, call.values.size() - reader.rest().size());
  }
  out.append('}');
}

std::string_view event_type(abi::SiteKind kind) {
  if (kind == abi::SiteKind::MllogStart) return "INTERVAL_START";
  return kind == abi::SiteKind::MllogEnd ? "INTERVAL_END" : "POINT_IN_TIME";
}

// The call site ends a range with this symbol when it has no room for the rest.
bool is_cut(const Value& value) {
  ValueReader elements(value.holds_values() ? value.bytes : std::string_view());
  for (Value element; elements.next(element);) {
    if (value.is(Shape::Symbol) ? element.bytes == "..." : is_cut(element)) return true;
  }
  return false;
}

constexpr const char* kTooLong = "it is longer than 1 MiB";

// Null if the record has all that the call passed.
const char* why_incomplete(const Call& call) {
  ValueReader reader(call.values);
  for (Value value; !reader.rest().empty();) {
    if (!reader.next(value)) return "it is nested more than 16 levels deep";
    if (is_cut(value)) return kTooLong;
  }
  return nullptr;
}

// Without the prefix of an event, so that no checker takes it for one.
void append_failure(Buffer& out, const Call& call, std::string_view cause, Buffer& scratch) {
  constexpr std::size_t kKeyLimit = 200;
  Value key;
  scratch.clear();
  if (ValueReader(call.values).next_argument(key)) format_plain(scratch, key);
  out.append("Failed to encode the MLPerf event ");
  append_string(out, scratch.view().substr(0, kKeyLimit));
  out.append(" at ");
  out.append(call.site.filename);
  out.append(':');
  append_decimal(out, call.site.line);
  out.append(": ");
  out.append(cause);
}

void append_event(Buffer& out, const Call& call, Nanoseconds time, Buffer& scratch) {
  ValueReader reader(call.values);
  const auto append_next_argument = [&] {
    Value value;
    if (!reader.next_argument(value)) return out.append("null");
    append_value(out, value, scratch);
  };
  out.append(R"(:::MLLOG {"namespace": )");
  append_string(out, call.mllog->name_space);
  out.append(R"(, "time_ms": )");
  append_decimal(out, time / kMillisecond);
  out.append(R"(, "event_type": )");
  append_string(out, event_type(call.site.kind));
  out.append(R"(, "key": )");
  append_next_argument();
  out.append(R"(, "value": )");
  append_next_argument();
  out.append(R"(, "metadata": )");
  append_metadata(out, call, scratch);
  out.append('}');
}

}  // namespace

void format_mllog(Buffer& out, const Call& call, Nanoseconds time, Buffer& scratch) {
  if (call.mllog->clear_line) out.append('\n');
  const std::size_t start = out.size();
  const char* cause = why_incomplete(call);
  if (cause == nullptr) {
    append_event(out, call, time, scratch);
    if (out.size() <= abi::kMessageLimit) return;
    cause = kTooLong;
  }
  out.resize(start);
  append_failure(out, call, cause, scratch);
}

}  // namespace hybridlog::core
