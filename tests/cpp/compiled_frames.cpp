#include "compiled_frames.h"

#include <alloca.h>

#include <csignal>

namespace {

// Keeps the memory in the frame, and the call before it from becoming a jump.
inline __attribute__((always_inline)) void use(const void* memory) {
  __asm__ __volatile__("" : : "r"(memory) : "memory");
}

// Inlined, so the return address is the caller's own.
inline __attribute__((always_inline)) void note_return_address(CallChain& chain) {
  chain.return_addresses[chain.depth++] =
      reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
}

inline __attribute__((always_inline)) void call_next(CallChain& chain, const void* memory) {
  use(memory);
  note_return_address(chain);
  chain.functions[chain.depth](chain);
  use(memory);
}

}  // namespace

void empty_frame(CallChain& chain) { note_return_address(chain); }

void plain_frame(CallChain& chain) { call_next(chain, nullptr); }

void large_frame(CallChain& chain) {
  std::array<char, 70'000> memory;
  call_next(chain, &memory);
}

void alloca_frame(CallChain& chain) { call_next(chain, alloca(100 * (chain.depth + 1))); }

void realigned_frame(CallChain& chain) {
  alignas(256) std::array<char, 256> memory;
  use(&memory);
  call_next(chain, alloca(100 * (chain.depth + 1)));
}

void frame_that_reuses_the_frame_pointer(CallChain& chain) {
#ifdef __x86_64__
  __asm__ __volatile__("mov $1, %%ebp" : : : "rbp");
#endif
  call_next(chain, nullptr);
}

void frame_with_a_cleanup(CallChain& chain) {
  const struct Cleanup {
    ~Cleanup() { use(this); }
  } cleanup;
  call_next(chain, &cleanup);
}

void frame_that_raises_sigusr1(CallChain& chain) {
  note_return_address(chain);
  raise(SIGUSR1);
  use(nullptr);
}

#ifdef __x86_64__
void frame_between_breakpoints(CallChain& chain) {
  __asm__ __volatile__("int3" : : : "memory");
  call_next(chain, nullptr);
  __asm__ __volatile__("int3" : : : "memory");
}
#endif
