// The last record of a process that HYBRIDLOG_CHECK or HYBRIDLOG_FATAL is about to abort.
#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <string_view>

namespace hybridlog::core {

// As in a crash, no handler of Python's runs: this thread may hold the GIL, or a lock that a
// handler needs. It relies on no signal handler, and returns within a few seconds.
void log_fatal(abi::SiteFacts facts, const char* failed_condition, std::string_view values);

}  // namespace hybridlog::core
