// Walks a native stack. Safe in a signal handler, whatever the registers and the stack hold.
#pragma once

#include <initializer_list>

#include "core/base/buffer.h"
#include "core/stacks/frame_rules.h"
#include "core/stacks/libraries.h"
#include "core/stacks/registers.h"

namespace hybridlog::core {

class NativeStack {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{256} << 10;

  // The thread must stand still during this call, and may go on afterwards.
  void copy(const Registers& registers, std::size_t most_bytes = kMostBytes);
  // For the caller's own thread, whose frames may lie on more than one stack.
  // If the signal was raised inside the handler of another, the walk begins where that one came.
  void use_in_place(const Registers& registers, bool is_raised);
  void clear() { registers_ = {}; }

  // `[library, address]` for each frame, up to the one that holds the stack address `end`.
  void append_json(Buffer& out, Libraries& libraries, Address end) const;
  // Whether a frame belongs to a function that starts at one of these addresses.
  bool is_inside(std::initializer_list<Address> functions, Libraries& libraries) const;
  std::optional<Address> load(Address from) const;
  std::optional<Registers> caller_of(const Registers& callee, const FrameRules& rules) const;

 private:
  Registers registers_;
  bool is_copy_ = false;
  bool skips_handlers_ = false;
  Buffer copy_;
};

}  // namespace hybridlog::core
