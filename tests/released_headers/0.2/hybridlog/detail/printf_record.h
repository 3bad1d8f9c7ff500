// HYBRIDLOG_PRINTF.
#ifndef HYBRIDLOG_DETAIL_PRINTF_RECORD_H_
#define HYBRIDLOG_DETAIL_PRINTF_RECORD_H_

#include <hybridlog/detail/call_site.h>

#ifdef HYBRIDLOG_OPTIONAL
#include <cstdarg>

// On Windows, plain `printf` would mean Microsoft's dialect, which C++ programs there do not get.
#ifdef __MINGW_PRINTF_FORMAT
#define HYBRIDLOG_DETAIL_PRINTF_DIALECT __MINGW_PRINTF_FORMAT
#else
#define HYBRIDLOG_DETAIL_PRINTF_DIALECT __printf__
#endif

namespace hybridlog::detail {
namespace {

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
__attribute__((format(HYBRIDLOG_DETAIL_PRINTF_DIALECT, 2, 3))) inline void log_printf(
    SiteRef site, const char* format, ...) noexcept {
  const int saved_errno = errno;
  std::va_list arguments;
  va_start(arguments, format);
  const int size = std::vsnprintf(nullptr, 0, format, arguments);
  va_end(arguments);
  const std::size_t kept = Text(nullptr, static_cast<std::size_t>(size)).length;
  char* text = size >= 0 ? static_cast<char*>(std::malloc(kept + 1)) : nullptr;
  errno = saved_errno;  // for %m
  if (text == nullptr) return write_record(site, Text(format, std::strlen(format)));
  va_start(arguments, format);
  std::vsnprintf(text, kept + 1, format, arguments);
  va_end(arguments);
  write_record(site, Text(text, kept));
  std::free(text);
  errno = saved_errno;
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_LOG_PRINTF ::hybridlog::detail::log_printf
#else
#define HYBRIDLOG_DETAIL_LOG_PRINTF ::hybridlog_printf
#endif

#define HYBRIDLOG_DETAIL_PRINTF(level, ...)                                             \
  do {                                                                                  \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(level)) {                                   \
      struct HybridlogCall;                                                             \
      if (HYBRIDLOG_DETAIL_IS_ON(HYBRIDLOG_DETAIL_SITE, Message, level,                 \
                                 ::hybridlog::detail::kLoneValue)) {                    \
        HYBRIDLOG_DETAIL_LOG_PRINTF(::hybridlog::detail::ref_of(HYBRIDLOG_DETAIL_SITE), \
                                    __VA_ARGS__);                                       \
      }                                                                                 \
    }                                                                                   \
  } while (false)

#endif  // HYBRIDLOG_DETAIL_PRINTF_RECORD_H_
