// SPDX-License-Identifier: Apache-2.0
// A record's text, for when there is no core: what the core would make of it, and then its fields.
#ifndef HYBRIDLOG_DETAIL_PLAIN_MESSAGE_H_
#define HYBRIDLOG_DETAIL_PLAIN_MESSAGE_H_

#include <hybridlog/detail/plain_value.h>

#include <cstring>
#include <string>
#include <string_view>

namespace hybridlog::detail {
namespace {
namespace plain {

// The specs for one depth and those below it.
struct Specs {
  const Spec* first = nullptr;
  int count = 0;
};

__attribute__((cold)) inline bool add_value(std::string& out, const Value& value, Specs specs);

HYBRIDLOG_DETAIL_COLD bool add_elements(std::string& out, Value list, std::string_view separator,
                                        Specs specs) {
  const bool is_map = list.shape == Shape::Map;
  for (std::size_t index = 0; !list.bytes.empty() && out.size() <= abi::kMessageLimit; ++index) {
    const bool is_key = is_map && index % 2 == 0;
    if (index != 0) add(out, is_map && !is_key ? ": " : separator);
    if (!add_value(out, take(list.bytes), is_key ? Specs() : specs)) return false;
  }
  return true;
}

HYBRIDLOG_DETAIL_COLD bool add_complex(std::string& out, const Value& real, const Value& imaginary,
                                       Spec spec) {
  const bool has_real = real.is_float() ? __builtin_fpclassify(1, 1, 1, 1, 0, real.as_float()) != 0
                                        : real.bytes.find_first_not_of('\0') != real.bytes.npos;
  if (has_real) {
    add(out, "(");
    if (!add_single(out, real, spec)) return false;
    spec.sign = '+';
  }
  if (!add_single(out, imaginary, spec)) return false;
  add(out, imaginary.is_float() && !__builtin_isfinite(imaginary.as_float()) ? " i" : "i");
  if (has_real) add(out, ")");
  return true;
}

HYBRIDLOG_DETAIL_COLD bool add_unpadded(std::string& out, Value value, Spec spec, Specs specs) {
  const Shape shape = value.shape;
  const bool only_pads = !spec.has_number_flags() && spec.precision < 0;
  if (shape <= Shape::Variant) {  // a range has no shape
    const bool has_braces = shape == Shape::Set || shape == Shape::Map;
    const char* brackets = value.tag == Tag::Range ? "[]" : (has_braces ? "{}" : "()");
    if (!only_pads || (spec.type != 0 && spec.type != 'n')) return false;
    if (spec.type == 0 && shape == Shape::Variant) add(out, "variant");
    if (spec.type == 0) add(out, {brackets, 1});
    if (specs.count != 0) specs = {specs.first + 1, specs.count - 1};
    if (!add_elements(out, value, ", ", specs)) return false;
    if (spec.type == 0) add(out, brackets + 1);
    return true;
  }
  if (shape == Shape::None) {
    add(out, "None");
    return true;
  }
  const Value first = take(value.bytes);
  if (shape == Shape::Symbol || shape == Shape::Verbatim) {
    add(out, first.bytes);
    return shape == Shape::Symbol || (only_pads && spec.type == 0 && specs.count <= 1);
  }
  const Value second = take(value.bytes);
  if (shape == Shape::Joined) {  // the whole spec is each element's
    return second.tag == Tag::Range &&
           add_elements(out, second, first.bytes, specs.count != 0 ? specs : Specs{&spec, 1});
  }
  if (specs.count > 1 || first.holds_values() || second.holds_values()) return false;
  spec.width = 0;
  if (shape == Shape::Complex) return add_complex(out, first, second, spec);
  if (first.is_float() && spec.type == 0) spec.type = spec.precision >= 0 ? 'f' : 'g';
  const bool fits = add_single(out, first, spec);
  add(out, second.bytes);
  return fits;
}

// Text is quoted if there is no spec for it, not even an empty one.
__attribute__((cold)) inline bool add_value(std::string& out, const Value& value, Specs specs) {
  Spec spec = specs.count != 0 ? *specs.first : Spec();
  if (!value.holds_values()) {
    if (value.is_text() && specs.count == 0) spec.type = '?';
    return specs.count <= 1 && add_single(out, value, spec);
  }
  const std::size_t start = out.size();
  const bool fits = add_unpadded(out, value, spec, specs);
  if (value.shape != Shape::Joined) pad(out, start, spec, '<');
  return fits;
}

// What {} gives.
HYBRIDLOG_DETAIL_COLD void add_plain(std::string& out, const Value& value) {
  const Spec empty;
  add_value(out, value, {&empty, 1});
}

// Fills a format whose braces have been checked at compile time. It must end in a zero.
class Filler {
 public:
  Filler(const char* format, std::string_view values) : at_(format), values_(values) {}

  // False if a spec does not fit its value.
  HYBRIDLOG_DETAIL_COLD bool fill(std::string& out, const char* end) {
    while (at_ != end && out.size() <= abi::kMessageLimit) {
      const char c = *at_++;
      if (c == '{' && *at_ != '{') {
        if (!add_argument(out)) return false;
      } else {
        if (c == '{' || c == '}') ++at_;
        add(out, {&c, 1});
      }
    }
    return true;
  }

  // The one that the format names here, or else the next. Fields are no arguments.
  HYBRIDLOG_DETAIL_COLD bool take_argument(Value& value) {
    int index = is_at_digit() ? take_number() : next_++;
    for (std::string_view rest = values_; !rest.empty();) {
      value = take(rest);
      if (value.tag == Tag::Key) {
        take(rest);
      } else if (index-- == 0) {
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr int kSizeLimit = 10000;

  bool is_at_digit() const { return *at_ >= '0' && *at_ <= '9'; }

  // Anything past the limit reads as some number past it.
  HYBRIDLOG_DETAIL_COLD int take_number() {
    int number = 0;
    for (; is_at_digit(); ++at_) {
      if (number <= kSizeLimit) number = (number * 10) + (*at_ - '0');
    }
    return number;
  }

  HYBRIDLOG_DETAIL_COLD char take_one_of(const char* choices) {
    return *at_ != 0 && std::strchr(choices, *at_) != nullptr ? *at_++ : '\0';
  }

  HYBRIDLOG_DETAIL_COLD bool take_size(int& size) {
    if (is_at_digit()) {
      size = take_number();
    } else if (take_one_of("{") != 0) {
      Value value{};
      if (!take_argument(value) || take_one_of("}") == 0) return false;
      if (value.tag != Tag::Int && value.tag != Tag::UInt) return false;
      if (value.as<std::uint64_t>() > kSizeLimit) return false;
      size = static_cast<int>(value.as<std::uint64_t>());
    }
    return size <= kSizeLimit;
  }

  // A value that holds others has a spec for each depth, so a colon is no fill there.
  HYBRIDLOG_DETAIL_COLD bool take_spec(Spec& spec, bool ends_at_colon) {
    if (*at_ == 0 || *at_ == '}' || (*at_ == ':' && ends_at_colon)) return true;
    const char* const start = at_;
    at_ += decode_first(at_).size;
    spec.align = take_one_of("<>^");
    if (spec.align != 0) {
      spec.fill = {start, static_cast<std::size_t>(at_ - 1 - start)};
    } else {
      at_ = start;
      spec.align = take_one_of("<>^");
    }
    spec.sign = take_one_of("+- ");
    spec.alternate = take_one_of("#") != 0;
    spec.zero = take_one_of("0") != 0;
    if (!take_size(spec.width)) return false;
    if (take_one_of(".") != 0 && (!take_size(spec.precision) || spec.precision < 0)) return false;
    take_one_of("L");
    spec.type = take_one_of("fdxsegpcbonaAEFGBX?");
    return true;
  }

  bool add_argument(std::string& out) {
    Value value{};
    if (!take_argument(value)) return false;
    Spec specs[4];  // NOLINT(modernize-avoid-c-arrays)
    int count = 0;
    while (count < 4 && take_one_of(":") != 0) {
      if (!take_spec(specs[count++], value.holds_values())) return false;
    }
    return take_one_of("}") != 0 && add_value(out, value, {specs, count == 0 ? 1 : count});
  }

  const char* at_;
  std::string_view values_;
  int next_ = 0;
};

// Bytes that are not UTF-8 become \xNN, and what passes the message limit a mark.
HYBRIDLOG_DETAIL_COLD void add_finished(std::string& out, std::string_view text) {
  const std::size_t limit = out.size() + abi::kMessageLimit;
  while (!text.empty()) {
    const Decoded next = decode_first(text);
    if (out.size() + next.size > limit) return add(out, " [truncated: cut at 1 MiB]");
    next.valid ? add(out, {text.data(), next.size}) : add_hex(out, next.value);
    text.remove_prefix(next.size);
  }
}

// As setup(show_fields=True) has it, a value is quoted unless it is a number or a word.
HYBRIDLOG_DETAIL_COLD void add_field(std::string& out, std::string_view key, const Value& value) {
  std::string text;
  add_plain(text, value);
  constexpr const char* kLetters =
      "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const bool is_word = text[0] > '9' && std::strspn(text.c_str(), kLetters) == text.size();
  Spec spec;
  if ((value.is_text() || value.holds_values()) && !is_word) spec.type = '?';
  std::string shown;
  add_text(shown, text, spec, "\"");
  add(out, key);
  add(out, "=");
  add_finished(out, shown);
}

HYBRIDLOG_DETAIL_COLD std::string message(const std::string& format, std::string_view values) {
  std::string text;
  if (!Filler(format.c_str(), values).fill(text, format.c_str() + format.size())) {
    text.clear();
    add(text, format);
    add(text, " [format error: a spec does not fit its value");
    Filler arguments("", values);
    const char* separator = "; values: ";
    for (Value value{}; arguments.take_argument(value); separator = ", ") {
      add(text, separator);
      add_plain(text, value);
    }
    add(text, "]");
  }
  std::string line;
  add_finished(line, text);
  for (const char* gap = "  "; !values.empty();) {
    const Value key = take(values);
    if (key.tag != Tag::Key) continue;
    add(line, gap);
    add_field(line, key.bytes, take(values));
    gap = " ";
  }
  return line;
}

}  // namespace plain
}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_PLAIN_MESSAGE_H_
