#include "core/stacks/native_stack.h"

#include <algorithm>

#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

constexpr int kMostFrames = 64;
// A function that is returning has left some of its caller's registers just below the pointer.
constexpr Address kRedZone = 128;

Address without_signature(Address code) {
#if defined(__aarch64__)
  return code & ((Address{1} << 48) - 1);
#else
  return code;
#endif
}

}  // namespace

void NativeStack::copy(const Registers& registers, std::size_t most_bytes) {
  registers_ = registers;
  is_copy_ = true;
  skips_handlers_ = false;
  copy_.clear();
  const std::size_t size = std::min(most_bytes, kMostBytes) + kRedZone;
  if (copy_.reserve(size))
    copy_.resize(peek_some(registers.stack_pointer() - kRedZone, copy_.data(), size));
}

void NativeStack::use_in_place(const Registers& registers, bool is_raised) {
  registers_ = registers;
  is_copy_ = false;
  skips_handlers_ = is_raised;
}

std::optional<Address> NativeStack::load(Address from) const {
  Address word = 0;
  if (!is_copy_) return peek(from, word) ? std::optional(word) : std::nullopt;
  const Address at = from - (registers_.stack_pointer() - kRedZone);
  if (at >= copy_.size() || copy_.size() - at < sizeof(word)) return std::nullopt;
  std::memcpy(&word, copy_.data() + at, sizeof(word));
  return word;
}

std::optional<Registers> NativeStack::caller_of(const Registers& callee,
                                                const FrameRules& rules) const {
  std::optional<Address> frame;
  const auto follow = [&](const Rule& rule) -> std::optional<Address> {
    std::optional<Address> base = rule.base == Rule::kFrame ? frame : std::nullopt;
    if (rule.base < Registers::kCount) base = callee.values[rule.base];
    if (!base) return std::nullopt;
    const Address sum = *base + static_cast<Address>(rule.offset);
    return rule.loads ? load(sum) : sum;
  };
  frame = follow(rules.frame);
  if (!frame || rules.return_register >= Registers::kCount) return std::nullopt;
  Registers caller = callee;
  caller.values[Registers::kStackPointer] = frame;
  for (std::size_t i = 0; i < Registers::kCount; ++i) {
    if (rules.registers[i].base != Rule::kUnchanged) caller.values[i] = follow(rules.registers[i]);
  }
  const std::optional<Address> pc = caller.values[rules.return_register];
  // A return address of 0 marks the outermost frame. But a signal comes at 0 after a call through a
  // null pointer.
  if (!pc || (*pc == 0 && !rules.is_signal_frame)) return std::nullopt;
  caller.pc = without_signature(*pc);
  caller.is_interrupted = rules.is_signal_frame;
  const bool is_further_out = caller.stack_pointer() > callee.stack_pointer() ||
                              callee.is_interrupted || rules.is_signal_frame;
  return is_further_out ? std::optional(caller) : std::nullopt;
}

void NativeStack::append_json(Buffer& out, Libraries& libraries, Address end) const {
  out.append('[');
  const std::size_t start = out.size();
  Registers frame = registers_;
  for (int depth = 0; depth < kMostFrames && frame.stack_pointer() != 0; ++depth) {
    const Library* library = libraries.find(frame.place());
    std::optional<FrameRules> rules;
    if (library != nullptr) {
      rules = find_frame_rules(library->frame_index, frame.place());
    } else if (frame.is_interrupted && !libraries.is_code(frame.pc)) {
      rules = rules_at_entry();  // a call through a bad pointer
    }
    const std::optional<Registers> caller = rules ? caller_of(frame, *rules) : std::nullopt;
    if (caller && !rules->is_signal_frame && frame.stack_pointer() <= end &&
        end < caller->stack_pointer()) {
      break;
    }
    out.append(out.size() == start ? "[" : ",[");
    if (library != nullptr) {
      append_decimal(out, libraries.index_of(*library));
    } else {
      out.append("null");
    }
    out.append(',');
    append_decimal(out, frame.place() - (library != nullptr ? library->bias : 0));
    out.append(']');
    if (!caller) break;
    if (rules->is_signal_frame && skips_handlers_) out.resize(start);
    frame = *caller;
  }
  out.append(']');
}

bool NativeStack::is_inside(std::initializer_list<Address> functions, Libraries& libraries) const {
  std::optional<Registers> frame = registers_;
  for (int depth = 0; depth < kMostFrames && frame; ++depth) {
    const Library* library = libraries.find(frame->place());
    if (library == nullptr) break;
    const std::optional<FrameRules> rules = find_frame_rules(library->frame_index, frame->place());
    if (!rules) break;
    if (std::count(functions.begin(), functions.end(), rules->function) != 0) return true;
    frame = caller_of(*frame, *rules);
  }
  return false;
}

}  // namespace hybridlog::core
