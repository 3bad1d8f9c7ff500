#define HYBRIDLOG_LOGGER "bench"
#include <hybridlog/hybridlog.h>

#define PEER_INFO(streamed, ...) LOG_INFO(__VA_ARGS__)
#define PEER_DEBUG(streamed, ...) LOG_DEBUG(__VA_ARGS__)
#include "workload.h"

// Handlers and levels are set from Python, and hybridlog.flush() is called there.
void peer_start(const char*) {}
void peer_flush() {}

// Nanoseconds to enter and leave a scope in which nothing logs.
EXPORTED double time_scope(int rounds) {
  const auto start = Clock::now();
  for (int i = 0; i < rounds; ++i) {
    HYBRIDLOG_SCOPE(hybridlog::field("layer", i));
    forget_memory();
  }
  return nanoseconds_since(start) / rounds;
}

// As time_enabled(), of the first message on one thread.
EXPORTED void time_in_scope(int bursts, int calls, double* samples) {
  HYBRIDLOG_SCOPE(hybridlog::field("layer", 3));
  time_bursts(kInt, bursts, calls, samples);
}
