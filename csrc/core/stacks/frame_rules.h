// Reads a library's .eh_frame, which says for each instruction where the caller's registers are.
//
// The compiler's unwinder reads the same tables, but only for its own thread. It takes the loader's
// lock, may call malloc, and faults on a stack that is damaged. This does none of that.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/stacks/registers.h"

namespace hybridlog::core {

// A value is `base + offset`, or with `loads` the word at that address.
struct Rule {
  static constexpr std::uint64_t kUnchanged = UINT64_MAX;
  static constexpr std::uint64_t kUnknown = UINT64_MAX - 1;
  static constexpr std::uint64_t kFrame = UINT64_MAX - 2;

  std::uint64_t base = kUnchanged;  // one of those, or a register's number
  std::int64_t offset = 0;
  bool loads = false;
};

struct FrameRules {
  Rule frame;  // DWARF's canonical frame address: the caller's stack pointer, as a rule
  std::array<Rule, Registers::kCount> registers;
  std::uint64_t return_register = 0;
  bool is_signal_frame = false;
  Address function = 0;  // where it starts
};

// `index` is the library's .eh_frame_hdr. Returns std::nullopt if the table does not cover the
// address, or is damaged.
std::optional<FrameRules> find_frame_rules(Address index, Address code);

// For a function's first instruction.
FrameRules rules_at_entry();

}  // namespace hybridlog::core
