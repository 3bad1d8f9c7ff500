// Reads back the values that a call site wrote. The bindings use this too.
#pragma once

#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/abi/shapes.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hybridlog::core {

using abi::Shape;
using abi::Tag;

struct Value {
  Tag tag{};
  std::string_view bytes;  // a scalar's, a string's, or the encoded values in a range or composite
  std::string_view key;
  bool is_field = false;
  Shape shape{};  // of a composite

  bool holds_values() const { return tag == Tag::Range || tag == Tag::Composite; }
  bool is(Shape wanted) const { return tag == Tag::Composite && shape == wanted; }

  template <class T>
  T as() const {
    T scalar;
    std::memcpy(&scalar, bytes.data(), sizeof(T));
    return scalar;
  }
  bool as_bool() const { return bytes[0] != 0; }

  // A value that points at `scalar`, which must outlive it.
  template <class T>
  static Value of(Tag tag, const T& scalar) {
    return {tag, {reinterpret_cast<const char*>(&scalar), sizeof(T)}, {}, false};
  }
  static Value of_text(std::string_view text) { return {Tag::String, text, {}, false}; }
};

// Stops at the end, or at the first bytes that are no value.
class ValueReader {
 public:
  explicit ValueReader(std::string_view encoded) : rest_(encoded) {}

  std::string_view rest() const { return rest_; }

  bool next(Value& value) {
    value.is_field = false;
    if (!read(value, 0)) return false;
    if (value.tag != Tag::Key) return true;
    value.key = value.bytes;
    value.is_field = true;
    return read(value, 0) && value.tag != Tag::Key;
  }
  bool next_argument(Value& value) {
    while (next(value)) {
      if (!value.is_field) return true;
    }
    return false;
  }
  bool next_field(Value& value) {
    while (next(value)) {
      if (value.is_field) return true;
    }
    return false;
  }

 private:
  static constexpr int kDepthLimit = 16;

  bool take(std::size_t size, Value& value) {
    if (size > rest_.size()) return false;
    value.bytes = {rest_.data(), size};
    rest_.remove_prefix(size);
    return true;
  }

  bool read(Value& value, int depth) {
    if (rest_.empty()) return false;
    value.tag = static_cast<Tag>(rest_.front());
    rest_.remove_prefix(1);
    switch (value.tag) {
      case Tag::Bool:
      case Tag::Char:
        return take(1, value);
      case Tag::CodePoint:
      case Tag::Float:
        return take(4, value);
      case Tag::Int:
      case Tag::UInt:
      case Tag::Double:
      case Tag::Pointer:
      case Tag::Logger:
        return take(8, value);
      case Tag::Int128:
      case Tag::UInt128:
      case Tag::LongDouble:
        return take(16, value);
      case Tag::String:
      case Tag::Key:
      case Tag::Json:
        return take(4, value) && take(value.as<std::uint32_t>(), value);
      case Tag::Range:
        return depth < kDepthLimit && take(4, value) && read_elements(value, depth);
      case Tag::Composite:
        if (depth >= kDepthLimit || !take(1, value)) return false;
        value.shape = value.as<Shape>();
        return take(4, value) && read_elements(value, depth);
    }
    return false;
  }

  bool read_elements(Value& range, int depth) {
    const std::string_view start = rest_;
    Value element;
    for (auto left = range.as<std::uint32_t>(); left > 0; --left) {
      if (!read(element, depth + 1)) return false;
    }
    range.bytes = start.substr(0, start.size() - rest_.size());
    return true;
  }

  std::string_view rest_;
};

// Of two fields with one key the later wins, as in a dict. Leaves `found` alone if there is none.
inline bool find_field(std::string_view encoded, std::string_view key, Value& found) {
  bool is_found = false;
  ValueReader reader(encoded);
  for (Value field; reader.next_field(field);) {
    if (field.key != key) continue;
    found = field;
    is_found = true;
  }
  return is_found;
}

// The attributes of a LogRecord. A native field of such a name gains a trailing underscore.
inline constexpr std::array<std::string_view, 24> kRecordAttributes{
    "args",        "asctime",         "created",    "exc_info",  "exc_text",
    "filename",    "funcName",        "getMessage", "levelname", "levelno",
    "lineno",      "message",         "module",     "msecs",     "msg",
    "name",        "pathname",        "process",    "thread",    "taskName",
    "processName", "relativeCreated", "stack_info", "threadName"};

inline bool is_record_attribute(std::string_view key) {
  return std::find(kRecordAttributes.begin(), kRecordAttributes.end(), key) !=
         kRecordAttributes.end();
}

}  // namespace hybridlog::core
