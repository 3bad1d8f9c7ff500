// Logs from C++ into Python's `logging`, without the GIL.
//
//   LOG_INFO("step {} loss {:.4f}", step, loss);
//
// Define before the include:
//   HYBRIDLOG_LOGGER "myops.kernels"   the logger of this file's macros
//   HYBRIDLOG_NO_SHORT_MACROS          no LOG_* macros
//   HYBRIDLOG_MIN_LEVEL 20             calls below this level compile to nothing
//   HYBRIDLOG_OPTIONAL                 link nothing; without hybridlog, warnings go to stderr
#ifndef HYBRIDLOG_HYBRIDLOG_H_
#define HYBRIDLOG_HYBRIDLOG_H_

#if __cplusplus < 201703L
#error "hybridlog.h needs C++17 or later; <hybridlog/c_api.h> works with anything"
#endif

#include <hybridlog/detail/call_site.h>
#include <hybridlog/detail/printf_record.h>
#include <hybridlog/detail/streamed_record.h>
#include <hybridlog/detail/timed_scope.h>
// Last, since it replaces their macros.
#include <hybridlog/detail/device_pass.h>

#include <cstddef>
#include <string_view>

namespace hybridlog {

// NOLINTNEXTLINE(performance-enum-size): any int is a level in Python
enum class Level : int {
  Trace = 5,
  Debug = 10,
  Info = 20,
  Warning = 30,
  Error = 40,
  Critical = 50
};

// An optional core's Logger is another type, which must not be passed to code that links the core.
#ifdef HYBRIDLOG_OPTIONAL
#define HYBRIDLOG_DETAIL_BEGIN_MODE inline namespace core_optional {
#define HYBRIDLOG_DETAIL_END_MODE }
#else
#define HYBRIDLOG_DETAIL_BEGIN_MODE
#define HYBRIDLOG_DETAIL_END_MODE
#endif

HYBRIDLOG_DETAIL_BEGIN_MODE
class Logger;
HYBRIDLOG_DETAIL_END_MODE

namespace detail {
HYBRIDLOG_DETAIL_INLINE LoggerRef ref_of_logger(Logger logger) noexcept;
}

HYBRIDLOG_DETAIL_BEGIN_MODE

// A logger of Python's tree. Cheap to copy, valid for ever, and usable from any thread.
class Logger {
 public:
  // The root logger.
  HYBRIDLOG_DETAIL_INLINE Logger() noexcept : ref_(HYBRIDLOG_DETAIL_CORE(logger)("", 0)) {}

  HYBRIDLOG_DETAIL_INLINE bool enabled(Level level) const noexcept {
    return detail::passes(ref_, static_cast<int>(level));
  }

  // Logs finished text. Nothing has to be a literal: everything is copied.
  HYBRIDLOG_DETAIL_INLINE void log(Level level, std::string_view text, const char* file = nullptr,
                                   int line = 0, const char* function = nullptr) const noexcept {
    if (!enabled(level)) return;
    HYBRIDLOG_DETAIL_CORE(log_text)(ref_, static_cast<int>(level), text.data(), text.size(), file,
                                    line, function);
  }

 private:
  HYBRIDLOG_DETAIL_INLINE explicit Logger(detail::LoggerRef ref) noexcept : ref_(ref) {}
  friend Logger get_logger(std::string_view name) noexcept;
  friend detail::LoggerRef detail::ref_of_logger(Logger logger) noexcept;

  detail::LoggerRef ref_;
};

// The logger that Python calls logging.getLogger(name).
HYBRIDLOG_DETAIL_INLINE Logger get_logger(std::string_view name) noexcept {
  return Logger(HYBRIDLOG_DETAIL_CORE(logger)(name.data(), name.size()));
}

// Waits until hybridlog's own handlers have written what was logged before. It never waits for the
// GIL, and returns false after 2 s.
HYBRIDLOG_DETAIL_INLINE bool flush() noexcept { return HYBRIDLOG_DETAIL_CORE(flush)(); }

HYBRIDLOG_DETAIL_END_MODE

HYBRIDLOG_DETAIL_INLINE detail::LoggerRef detail::ref_of_logger(Logger logger) noexcept {
  return logger.ref_;
}

// A trailing argument that fills no {} and becomes an attribute of the record, like `extra=`.
template <std::size_t Size, class T>
HYBRIDLOG_DETAIL_INLINE detail::Field<T> field(const char (&key)[Size], const T& value) noexcept {
  return {key, value};
}

namespace detail {
namespace {

// A call whose first argument is no literal. Not in a header below this one, which would make its
// error longer.
template <int Needed, class To, class Text, class... Fields>
HYBRIDLOG_DETAIL_INLINE std::enable_if_t<Needed == kNotLiteral> log(const To& to, const Text& text,
                                                                    const Fields&... fields) {
  constexpr bool kIsAlone = (IsField<Fields>::value && ...);
  static_assert(kIsAlone,
                "a format with arguments must be a string literal. Pass text that is only known "
                "at run time alone, or as an argument of a literal format");
  write_record(ref_of(to), to_wire(text), to_wire(fields)...);
}

}  // namespace
}  // namespace detail
}  // namespace hybridlog

#define HYBRIDLOG_TRACE(...) HYBRIDLOG_DETAIL_LOG_IF(5, true, __VA_ARGS__)
#define HYBRIDLOG_DEBUG(...) HYBRIDLOG_DETAIL_LOG_IF(10, true, __VA_ARGS__)
#define HYBRIDLOG_INFO(...) HYBRIDLOG_DETAIL_LOG_IF(20, true, __VA_ARGS__)
#define HYBRIDLOG_WARNING(...) HYBRIDLOG_DETAIL_LOG_IF(30, true, __VA_ARGS__)
#define HYBRIDLOG_ERROR(...) HYBRIDLOG_DETAIL_LOG_IF(40, true, __VA_ARGS__)
#define HYBRIDLOG_CRITICAL(...) HYBRIDLOG_DETAIL_LOG_IF(50, true, __VA_ARGS__)

// `level` is TRACE, DEBUG, INFO, WARNING, ERROR or CRITICAL. Each macro pastes it at once, so a
// macro of the same name is never expanded.
#define HYBRIDLOG_TO(logger, level, ...) \
  HYBRIDLOG_DETAIL_LOG_TO(logger, HYBRIDLOG_DETAIL_LEVEL_##level, __VA_ARGS__)

#define HYBRIDLOG_ONCE(level, ...)                        \
  HYBRIDLOG_DETAIL_LOG_IF(HYBRIDLOG_DETAIL_LEVEL_##level, \
                          ::hybridlog::detail::is_first(HYBRIDLOG_DETAIL_RATE), __VA_ARGS__)
#define HYBRIDLOG_EVERY_N(level, n, ...)                  \
  HYBRIDLOG_DETAIL_LOG_IF(HYBRIDLOG_DETAIL_LEVEL_##level, \
                          ::hybridlog::detail::is_nth(HYBRIDLOG_DETAIL_RATE, n), __VA_ARGS__)
#define HYBRIDLOG_EVERY_SECONDS(level, seconds, ...)                                           \
  HYBRIDLOG_DETAIL_LOG_IF(HYBRIDLOG_DETAIL_LEVEL_##level,                                      \
                          ::hybridlog::detail::period_passed(&HYBRIDLOG_DETAIL_RATE, seconds), \
                          __VA_ARGS__)
#define HYBRIDLOG_ON_RANK(level, which, ...)                                              \
  HYBRIDLOG_DETAIL_LOG_IF(HYBRIDLOG_DETAIL_LEVEL_##level,                                 \
                          HYBRIDLOG_DETAIL_CORE(rank)() == static_cast<long long>(which), \
                          __VA_ARGS__)

// As the scope ends, however it ends: "attention 3 took 1.25 ms", with the field `seconds`.
#define HYBRIDLOG_TIMED(level, ...)                                                                \
  HYBRIDLOG_DETAIL_TIMED(HYBRIDLOG_DETAIL_SCOPE_NAME(__COUNTER__), HYBRIDLOG_DETAIL_LEVEL_##level, \
                         __VA_ARGS__)

// For code that logs another way today. These format at the call.
#define HYBRIDLOG_STREAM(level) HYBRIDLOG_DETAIL_STREAM(HYBRIDLOG_DETAIL_LEVEL_##level)
#define HYBRIDLOG_PRINTF(level, ...) \
  HYBRIDLOG_DETAIL_PRINTF(HYBRIDLOG_DETAIL_LEVEL_##level, __VA_ARGS__)

#ifndef HYBRIDLOG_NO_SHORT_MACROS
#ifndef LOG_TRACE
#define LOG_TRACE(...) HYBRIDLOG_DETAIL_LOG_IF(5, true, __VA_ARGS__)
#endif
#ifndef LOG_DEBUG
#define LOG_DEBUG(...) HYBRIDLOG_DETAIL_LOG_IF(10, true, __VA_ARGS__)
#endif
#ifndef LOG_INFO
#define LOG_INFO(...) HYBRIDLOG_DETAIL_LOG_IF(20, true, __VA_ARGS__)
#endif
#ifndef LOG_WARNING
#define LOG_WARNING(...) HYBRIDLOG_DETAIL_LOG_IF(30, true, __VA_ARGS__)
#endif
#ifndef LOG_ERROR
#define LOG_ERROR(...) HYBRIDLOG_DETAIL_LOG_IF(40, true, __VA_ARGS__)
#endif
#ifndef LOG_CRITICAL
#define LOG_CRITICAL(...) HYBRIDLOG_DETAIL_LOG_IF(50, true, __VA_ARGS__)
#endif
#endif

#endif  // HYBRIDLOG_HYBRIDLOG_H_
