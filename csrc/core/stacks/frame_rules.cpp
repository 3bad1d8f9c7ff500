// The numbers are those of DWARF 5, section 7.24, and of the Linux Standard Base's "Exception
// Frames".
#include "core/stacks/frame_rules.h"

#include <string_view>

#include "core/base/buffer.h"

namespace hybridlog::core {
namespace {

// A copy of one entry of the table. Past its end, everything reads 0 and has_failed() is true.
class Entry {
 public:
  explicit Entry(Address at) : start_(at + sizeof(std::uint32_t)) {
    constexpr std::uint32_t kLongest = 1 << 20;
    std::uint32_t size = 0;
    // All of it or nothing: the first of its instructions alone would give wrong rules.
    if (peek(at, size) && size <= kLongest && copy_.reserve(size) &&
        peek_some(start_, copy_.data(), size) == size) {
      copy_.resize(size);
    }
  }

  bool has_failed() const { return has_failed_; }
  bool is_at_end() const { return has_failed_ || at_ == copy_.size(); }
  Address address() const { return start_ + at_; }
  void fail() { has_failed_ = true; }
  void skip_to(Address to) {
    if (to < address() || to - start_ > copy_.size()) return fail();
    at_ = to - start_;
  }

  template <class T>
  T fixed() {
    T value{};
    if (sizeof(T) > copy_.size() - at_) fail();
    if (has_failed_) return value;
    std::memcpy(&value, copy_.data() + at_, sizeof(T));
    at_ += sizeof(T);
    return value;
  }
  std::uint8_t byte() { return fixed<std::uint8_t>(); }
  std::uint64_t number() { return variable(false); }
  std::int64_t signed_number() { return static_cast<std::int64_t>(variable(true)); }

  std::string_view text() {
    const std::size_t first = at_;
    while (byte() != 0) continue;
    return has_failed_ ? "" : copy_.view(first).substr(0, at_ - first - 1);
  }

  Address pointer(std::uint8_t encoding) {
    const Address base = (encoding & 0x70) == 0x10 ? address() : 0;
    switch (encoding & 0x0F) {
      case 0x0:
      case 0x4:
      case 0xC:
        return base + fixed<std::uint64_t>();
      case 0x3:
        return base + fixed<std::uint32_t>();
      case 0xB:
        return base + static_cast<Address>(fixed<std::int32_t>());
      default:
        fail();
        return 0;
    }
  }

 private:
  // LEB128.
  std::uint64_t variable(bool is_signed) {
    std::uint64_t value = 0;
    for (int shift = 7; shift < 64; shift += 7) {
      const std::uint8_t part = byte();
      value |= std::uint64_t{part & 0x7FU} << (shift - 7);
      if (part < 0x80) return is_signed && part >= 0x40 ? value | (UINT64_MAX << shift) : value;
    }
    fail();
    return 0;
  }

  const Address start_;
  Buffer copy_;
  std::size_t at_ = 0;
  bool has_failed_ = false;
};

// Runs the instructions that build up the rules, as far as one address of code.
class Program {
 public:
  // Reads the entry that many functions share.
  explicit Program(Entry& common) {
    const bool is_common = common.fixed<std::uint32_t>() == 0;
    const std::uint8_t version = common.byte();
    const std::string_view letters = common.text();
    code_unit_ = common.number();
    data_unit_ = common.signed_number();
    rules_.return_register = version == 1 ? common.byte() : common.number();
    if (!is_common || letters.substr(0, 1) != "z") common.fail();
    const std::uint64_t size = common.number();
    const Address instructions = common.address() + size;
    for (const char letter : letters) {
      if (letter == 'P') common.pointer(common.byte());
      if (letter == 'L') common.byte();
      if (letter == 'R') encoding_ = common.byte();
      if (letter == 'S') rules_.is_signal_frame = true;
    }
    common.skip_to(instructions);
    while (!common.is_at_end()) run_one(common);
    initial_ = rules_;
  }

  std::optional<FrameRules> run(Entry& function, Address code) {
    rules_.function = location_ = function.pointer(encoding_);
    if (code - location_ >= function.pointer(encoding_ & 0x0F)) return std::nullopt;
    const std::uint64_t extra = function.number();
    function.skip_to(function.address() + extra);
    while (!function.is_at_end() && location_ <= code) run_one(function);
    return function.has_failed() ? std::nullopt : std::optional(rules_);
  }

 private:
  Rule& rule_for(std::uint64_t number) {
    return number < Registers::kCount ? rules_.registers[number] : ignored_;
  }
  void restore(std::uint64_t number) {
    if (number < Registers::kCount) rules_.registers[number] = initial_.registers[number];
  }
  std::int64_t scaled(std::uint64_t count) const {
    return static_cast<std::int64_t>(count * static_cast<std::uint64_t>(data_unit_));
  }
  std::int64_t scaled(std::int64_t count) const {
    return scaled(static_cast<std::uint64_t>(count));
  }

  // Compilers and signal frames use only "a register plus an offset", with or without a load.
  static Rule expression(Entry& in, bool gives_address) {
    constexpr std::uint8_t kFirstRegister = 0x70;
    constexpr std::uint8_t kLoad = 0x06;
    const std::uint64_t size = in.number();
    const Address end = in.address() + size;
    Rule rule{static_cast<std::uint8_t>(in.byte() - kFirstRegister), 0, gives_address};
    if (rule.base < Registers::kCount) rule.offset = in.signed_number();
    bool is_understood = in.address() == end;
    if (in.address() + 1 == end && !gives_address) is_understood = rule.loads = in.byte() == kLoad;
    in.skip_to(end);
    return is_understood ? rule : Rule{Rule::kUnknown};
  }

  // The instructions whose first operand is a register.
  Rule new_rule(std::uint8_t code, Entry& in) const {
    switch (code) {
      case 0x05:  // offset_extended
      case 0x14:  // val_offset
        return {Rule::kFrame, scaled(in.number()), code == 0x05};
      case 0x11:  // offset_extended_sf
      case 0x15:  // val_offset_sf
        return {Rule::kFrame, scaled(in.signed_number()), code == 0x11};
      case 0x07:  // undefined
        return {Rule::kUnknown};
      case 0x08:  // same_value
        return {};
      case 0x09:  // register
        return {in.number()};
      case 0x10:  // expression
      case 0x16:  // val_expression
        return expression(in, code == 0x10);
      default:
        in.fail();
        return {};
    }
  }

  void run_one(Entry& in) {
    const std::uint8_t code = in.byte();
    const std::uint8_t operand = code & 0x3F;
    switch (code >= 0x40 ? code & 0xC0 : code) {
      case 0x00:  // nop
      case 0x2D:  // AARCH64_negate_ra_state
        break;
      case 0x2E:  // GNU_args_size
        in.number();
        break;
      case 0x40:  // advance_loc, and its wider forms
        location_ += operand * code_unit_;
        break;
      case 0x02:
        location_ += in.byte() * code_unit_;
        break;
      case 0x03:
        location_ += in.fixed<std::uint16_t>() * code_unit_;
        break;
      case 0x04:
        location_ += in.fixed<std::uint32_t>() * code_unit_;
        break;
      case 0x80:  // offset
        rule_for(operand) = new_rule(0x05, in);
        break;
      case 0xC0:  // restore
        return restore(operand);
      case 0x06:  // restore_extended
        return restore(in.number());
      case 0x0A:  // remember_state
        if (depth_ == remembered_.size()) return in.fail();
        remembered_[depth_++] = rules_;
        break;
      case 0x0B:  // restore_state
        if (depth_ == 0) return in.fail();
        rules_ = remembered_[--depth_];
        break;
      case 0x0C:  // def_cfa
        rules_.frame = {in.number(), static_cast<std::int64_t>(in.number())};
        break;
      case 0x12:  // def_cfa_sf
        rules_.frame = {in.number(), scaled(in.signed_number())};
        break;
      case 0x0D:  // def_cfa_register
        rules_.frame = {in.number(), rules_.frame.offset};
        break;
      case 0x0E:  // def_cfa_offset
        rules_.frame.offset = static_cast<std::int64_t>(in.number());
        break;
      case 0x13:  // def_cfa_offset_sf
        rules_.frame.offset = scaled(in.signed_number());
        break;
      case 0x0F:  // def_cfa_expression
        rules_.frame = expression(in, false);
        break;
      default:
        Rule& rule = rule_for(in.number());
        rule = new_rule(code, in);
    }
  }

  std::uint64_t code_unit_ = 1;
  std::int64_t data_unit_ = 1;
  std::uint8_t encoding_ = 0;
  Address location_ = 0;
  FrameRules rules_;
  FrameRules initial_;
  std::array<FrameRules, 4> remembered_;
  std::size_t depth_ = 0;
  Rule ignored_;
};

// The entry of the last function that starts at or before `code`, or 0.
Address find_function(Address index, Address code) {
  struct {
    std::array<std::uint8_t, 4> form;
    std::int32_t table;
    std::uint32_t count;
  } header{};
  struct {
    std::int32_t start;
    std::int32_t entry;
  } row{};
  // The one form that linkers write: sorted rows of two offsets from the index.
  if (!peek(index, header) || header.form != std::array<std::uint8_t, 4>{1, 0x1B, 0x03, 0x3B})
    return 0;
  Address found = 0;
  for (std::size_t low = 0, high = header.count; low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (!peek(index + sizeof(header) + (middle * sizeof(row)), row)) return 0;
    if (index + static_cast<Address>(row.start) > code) {
      high = middle;
    } else {
      low = middle + 1;
      found = index + static_cast<Address>(row.entry);
    }
  }
  return found;
}

}  // namespace

std::optional<FrameRules> find_frame_rules(Address index, Address code) {
  Entry function(find_function(index, code));
  const Address here = function.address();
  Entry common(here - function.fixed<std::uint32_t>());
  Program program(common);
  return function.has_failed() || common.has_failed() ? std::nullopt : program.run(function, code);
}

FrameRules rules_at_entry() {
  FrameRules rules;
#if defined(__x86_64__)
  rules.frame = {Registers::kStackPointer, sizeof(Address)};
  rules.return_register = 16;
  rules.registers[16] = {Rule::kFrame, -std::int64_t{sizeof(Address)}, true};
#else
  rules.frame = {Registers::kStackPointer, 0};
  rules.return_register = 30;
#endif
  return rules;
}

}  // namespace hybridlog::core
