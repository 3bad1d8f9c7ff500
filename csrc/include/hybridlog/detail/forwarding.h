// SPDX-License-Identifier: Apache-2.0
// What absl.h, glog.h and spdlog.h share.
#ifndef HYBRIDLOG_DETAIL_FORWARDING_H_
#define HYBRIDLOG_DETAIL_FORWARDING_H_

#include <dlfcn.h>
#include <hybridlog/hybridlog.h>

#include <string_view>

namespace hybridlog::detail {
namespace {

// A sink's code must outlast its last use: another extension may rely on it, and spdlog copies
// sinks to where they cannot be taken back. So dlclose() leaves the library that has one loaded.
inline void keep_this_library_loaded() noexcept {
  static const char inside = 0;
  Dl_info library{};
  if (dladdr(&inside, &library) == 0) return;
  // It fails for the program itself, which stays anyway.
  if (dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

inline std::string_view without_final_newlines(std::string_view text) noexcept {
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

// The rest is for glog and Abseil, which both count INFO as 0 and FATAL as 3.
constexpr int kFatalSeverity = 3;

constexpr Level level_of_severity(int severity) noexcept {
  return static_cast<Level>(20 + (10 * severity));
}

// Never above FATAL, which would keep the library from printing why it aborts, or from aborting.
constexpr int lowest_severity(Level threshold) noexcept {
  int severity = 0;
  while (severity < kFatalSeverity && level_of_severity(severity) < threshold) ++severity;
  return severity;
}

// VLOG(0) is INFO, VLOG(1) is DEBUG, and the others are TRACE.
constexpr int highest_verbosity(Level threshold) noexcept {
  if (threshold <= Level::Trace) return 10'000;
  if (threshold <= Level::Debug) return 1;
  return threshold <= Level::Info ? 0 : -1;
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_FORWARDING_H_
