// The floor: no logger that stamps a record at the call can cost less than one clock read.
#include <cstdint>

static inline void read_clock() {
#ifdef __x86_64__
  const uint64_t ticks = __builtin_ia32_rdtsc();
#else
  uint64_t ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
#endif
  asm volatile("" : : "r"(ticks));
}

#define PEER_INFO(streamed, ...) read_clock()
#define PEER_DEBUG(streamed, ...) static_cast<void>(0)
#include "workload.h"

void peer_start(const char*) {}
void peer_flush() {}
