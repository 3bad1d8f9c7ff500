// SPDX-License-Identifier: Apache-2.0
// HYBRIDLOG_LOGGER and HYBRIDLOG_MIN_LEVEL. Each call reads them where it stands, since with a
// precompiled header a file can only define them after this one. Where they are no macros, the call
// finds constants of the same names.
#ifndef HYBRIDLOG_DETAIL_FILE_SETTINGS_H_
#define HYBRIDLOG_DETAIL_FILE_SETTINGS_H_

#include <cstdint>

#define HYBRIDLOG_DETAIL_QUOTE(name) #name
#define HYBRIDLOG_DETAIL_QUOTE_VALUE(name) HYBRIDLOG_DETAIL_QUOTE(name)

namespace hybridlog::detail {

#if defined(HYBRIDLOG_LOGGER)
constexpr const char* kDefaultLogger = HYBRIDLOG_LOGGER;
#elif defined(HYBRIDLOG_EXTENSION_NAME)
constexpr const char* kDefaultLogger = HYBRIDLOG_EXTENSION_NAME;
#elif defined(TORCH_EXTENSION_NAME)
constexpr const char* kDefaultLogger = HYBRIDLOG_DETAIL_QUOTE_VALUE(TORCH_EXTENSION_NAME);
#else
constexpr const char* kDefaultLogger = "native";
#endif

}  // namespace hybridlog::detail

#pragma push_macro("HYBRIDLOG_LOGGER")
#pragma push_macro("HYBRIDLOG_MIN_LEVEL")
#undef HYBRIDLOG_LOGGER
#undef HYBRIDLOG_MIN_LEVEL
// NOLINTBEGIN(readability-identifier-naming)
[[maybe_unused]] constexpr const char* HYBRIDLOG_LOGGER = hybridlog::detail::kDefaultLogger;
[[maybe_unused]] constexpr int HYBRIDLOG_MIN_LEVEL = INT32_MIN;
// NOLINTEND(readability-identifier-naming)
#pragma pop_macro("HYBRIDLOG_MIN_LEVEL")
#pragma pop_macro("HYBRIDLOG_LOGGER")

#define HYBRIDLOG_DETAIL_COMPILED(level) ((level) >= (HYBRIDLOG_MIN_LEVEL))

#endif  // HYBRIDLOG_DETAIL_FILE_SETTINGS_H_
