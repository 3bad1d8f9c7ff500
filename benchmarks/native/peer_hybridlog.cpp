#define HYBRIDLOG_LOGGER "bench"
#include <hybridlog/hybridlog.h>

#define PEER_INFO(streamed, ...) LOG_INFO(__VA_ARGS__)
#define PEER_DEBUG(streamed, ...) LOG_DEBUG(__VA_ARGS__)
#include "workload.h"

// Handlers and levels are set from Python, and hybridlog.flush() is called there.
void peer_start(const char*) {}
void peer_flush() {}
