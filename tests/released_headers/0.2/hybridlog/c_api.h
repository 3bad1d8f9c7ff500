/* Logging from C99, and from any language that can call C. */
#ifndef HYBRIDLOG_C_API_H_
#define HYBRIDLOG_C_API_H_

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */

#ifdef HYBRIDLOG_OPTIONAL
#include <hybridlog/detail/core_or_stderr.h>

/* The two functions below, with nothing to link. */
static inline int hybridlog_enabled(const char* logger, int level) {
  const struct hybridlog_core* core = hybridlog_find_core();
  if (core != HYBRIDLOG_DETAIL_NULL) return core->enabled(logger, level);
  return level >= __atomic_load_n(&HYBRIDLOG_DETAIL_LINK.level, __ATOMIC_RELAXED) ? 1 : 0;
}

static inline void hybridlog_log(const char* logger, int level, const char* file, int line,
                                 const char* function, const char* text, size_t text_size) {
  const struct hybridlog_core* core = hybridlog_find_core();
  if (core != HYBRIDLOG_DETAIL_NULL) {
    core->log(logger, level, file, line, function, text, text_size);
  } else if (hybridlog_enabled(logger, level) != 0) {
    hybridlog_print_line(logger, level, file, line, text, text_size);
  }
}

#else

#ifdef __cplusplus
extern "C" {
#endif

/* Whether `logger` takes records of `level` (20 is INFO). NULL and "" name the root logger. */
__attribute__((visibility("default"))) int hybridlog_enabled(const char* logger, int level);

/* Logs `text_size` bytes of `text` if the level is on. Everything is copied before the call
   returns. `file` and `function` may be NULL. */
__attribute__((visibility("default"))) void hybridlog_log(const char* logger, int level,
                                                          const char* file, int line,
                                                          const char* function, const char* text,
                                                          size_t text_size);

#ifdef __cplusplus
}
#endif

#endif /* HYBRIDLOG_OPTIONAL */

#endif /* HYBRIDLOG_C_API_H_ */
