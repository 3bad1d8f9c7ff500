// A stack for signal handlers, without which none can run after a stack overflow.
#pragma once

#include <sys/mman.h>

#include <csignal>
#include <cstddef>

#include "core/buffer.h"

namespace hybridlog::core {

// Only the pages that a handler touches take memory.
constexpr std::size_t kSignalStackSize = std::size_t{128} << 10;

// Gives this thread one if it has none, and returns it.
inline void* add_signal_stack() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return nullptr;
  stack = {map_pages(kSignalStackSize), 0, kSignalStackSize};
  if (stack.ss_sp != nullptr) sigaltstack(&stack, nullptr);
  return stack.ss_sp;
}

inline void remove_signal_stack(void* ours) {
  stack_t stack{};
  if (ours == nullptr || sigaltstack(nullptr, &stack) != 0) return;
  if (stack.ss_sp == ours) {
    stack.ss_flags = SS_DISABLE;
    if (sigaltstack(&stack, nullptr) != 0) return;
  }
  munmap(ours, kSignalStackSize);
}

}  // namespace hybridlog::core
