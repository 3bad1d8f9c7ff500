// Functions with each kind of frame that a compiler makes. They are optimised, and have no frame
// pointer unless they need one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

struct CallChain {
  // Each function calls the next of these, and notes where it will return to itself.
  std::array<void (*)(CallChain&), 8> functions{};
  std::array<std::uintptr_t, 8> return_addresses{};
  std::size_t depth = 0;
};

void empty_frame(CallChain& chain);  // calls nothing more
void plain_frame(CallChain& chain);
void large_frame(CallChain& chain);
void alloca_frame(CallChain& chain);
void realigned_frame(CallChain& chain);  // with an alloca() too
void frame_that_reuses_the_frame_pointer(CallChain& chain);
void frame_with_a_cleanup(CallChain& chain);
void frame_that_raises_sigusr1(CallChain& chain);  // and calls nothing more
void frame_between_breakpoints(CallChain& chain);  // only on x86-64
