/* SPDX-License-Identifier: Apache-2.0 */
/* With HYBRIDLOG_OPTIONAL: the core if the process has one, and stderr if not. In C, for c_api.h.
 */
#ifndef HYBRIDLOG_DETAIL_CORE_OR_STDERR_H_
#define HYBRIDLOG_DETAIL_CORE_OR_STDERR_H_

/* NOLINTBEGIN(modernize-*): this is C */
#include <errno.h>
#include <hybridlog/detail/abi/link.h>
#include <hybridlog/detail/stderr_levels.h>
#include <stdio.h>
#include <stdlib.h>

/* How testing.h takes records while there is no core. */
struct hybridlog_capture_hooks {
  /* The lowest level that a capture takes of this logger, or INT32_MAX. */
  int32_t (*level_of)(const char* logger);
  /* 0 if no capture takes it. With a `format`, the bytes are values as in a ring, and else text. */
  int (*take)(const char* logger, int level, const char* file, int line, const char* format,
              const char* bytes, size_t size);
};

/* A copy of HYBRIDLOG_LEVEL, if that names loggers. The link's level is then the lowest of theirs.
   It is stored before that level, and is never freed. */
/* NOLINTBEGIN(misc-definitions-in-headers) */
HYBRIDLOG_DETAIL_ONE_A_LIBRARY(char*, hybridlog_level_setting) = HYBRIDLOG_DETAIL_NULL;
/* What Logger::set_level() has set while there was no core. The same holds for the link's level. */
HYBRIDLOG_DETAIL_ONE_A_LIBRARY(struct hybridlog_own_level*,
                               hybridlog_own_levels) = HYBRIDLOG_DETAIL_NULL;
HYBRIDLOG_DETAIL_ONE_A_LIBRARY(const struct hybridlog_capture_hooks*,
                               hybridlog_captures) = HYBRIDLOG_DETAIL_NULL;
/* NOLINTEND(misc-definitions-in-headers) */

/* Returns the link's level. */
static inline int32_t hybridlog_read_levels(void) {
  const char* const setting = getenv("HYBRIDLOG_LEVEL"); /* NOLINT(concurrency-mt-unsafe) */
  char* copy = HYBRIDLOG_DETAIL_NULL;
  char* none = HYBRIDLOG_DETAIL_NULL;
  if (setting == HYBRIDLOG_DETAIL_NULL) return 30;
  if (strchr(setting, '=') != HYBRIDLOG_DETAIL_NULL)
    copy = HYBRIDLOG_DETAIL_CAST(char*, malloc(strlen(setting) + 1));
  if (copy == HYBRIDLOG_DETAIL_NULL) return hybridlog_level_for(setting, HYBRIDLOG_DETAIL_NULL, "");
  memcpy(copy, setting, strlen(setting) + 1);
  if (!__atomic_compare_exchange_n(&hybridlog_level_setting, &none, copy, 0, __ATOMIC_SEQ_CST,
                                   __ATOMIC_SEQ_CST)) {
    free(copy);
  }
  return hybridlog_lowest_level(setting);
}

/* The logger's effective level while there is no core. */
static inline int32_t hybridlog_stderr_level(const char* logger) {
  /* Acquire: pairs with their stores, so both are seen whole. */
  const char* const setting = __atomic_load_n(&hybridlog_level_setting, __ATOMIC_ACQUIRE);
  const struct hybridlog_own_level* own = __atomic_load_n(&hybridlog_own_levels, __ATOMIC_ACQUIRE);
  if (setting == HYBRIDLOG_DETAIL_NULL && own == HYBRIDLOG_DETAIL_NULL)
    return __atomic_load_n(&HYBRIDLOG_DETAIL_LINK.level, __ATOMIC_RELAXED);
  return hybridlog_level_for(setting != HYBRIDLOG_DETAIL_NULL ? setting : "", own, logger);
}

/* The lowest level that passes then: a capture counts too. */
static inline int32_t hybridlog_stderr_threshold(const char* logger) {
  const struct hybridlog_capture_hooks* hooks =
      __atomic_load_n(&hybridlog_captures, __ATOMIC_RELAXED);
  const int32_t level = hybridlog_stderr_level(logger);
  const int32_t captured = hooks != HYBRIDLOG_DETAIL_NULL ? hooks->level_of(logger) : level;
  return captured < level ? captured : level;
}

static inline int hybridlog_is_captured(const char* logger, int level, const char* file, int line,
                                        const char* format, const char* bytes, size_t size) {
  const struct hybridlog_capture_hooks* hooks =
      __atomic_load_n(&hybridlog_captures, __ATOMIC_RELAXED);
  return hooks != HYBRIDLOG_DETAIL_NULL
             ? hooks->take(logger, level, file, line, format, bytes, size)
             : 0;
}

/* Whether a level that the link lets through is off for this logger. */
static inline int hybridlog_is_off_by_name(const char* logger, int level) {
  return level < hybridlog_stderr_threshold(logger) ? 1 : 0;
}

#if HYBRIDLOG_DETAIL_MAY_HAVE_CORE
static inline void hybridlog_join_through(struct hybridlog_link* other) {
  const struct hybridlog_core* core = __atomic_load_n(&other->core, __ATOMIC_SEQ_CST);
  if (core != HYBRIDLOG_DETAIL_NULL) core->join(&HYBRIDLOG_DETAIL_LINK);
}

static inline int hybridlog_look_in(struct hybridlog_object* object,
                                    __attribute__((unused)) size_t size,
                                    __attribute__((unused)) void* data) {
  hybridlog_for_each_link(object, hybridlog_join_through);
  return __atomic_load_n(&HYBRIDLOG_DETAIL_LINK.core, __ATOMIC_RELAXED) != HYBRIDLOG_DETAIL_NULL
             ? 1
             : 0;
}
#endif

/* A library looks once, as it is loaded. A core that comes later fills the link in itself. */
__attribute__((constructor)) static void hybridlog_look_for_core(void) {
  int32_t* const level = &HYBRIDLOG_DETAIL_LINK.level;
  int32_t not_looked = HYBRIDLOG_DETAIL_NOT_LOOKED;
  if (__atomic_load_n(level, __ATOMIC_ACQUIRE) != not_looked) return;
#if HYBRIDLOG_DETAIL_MAY_HAVE_CORE
  hybridlog_for_each_object(hybridlog_look_in, HYBRIDLOG_DETAIL_NULL);
#endif
  if (__atomic_load_n(level, __ATOMIC_ACQUIRE) != not_looked) return;
  /* This fails if a core has come meanwhile. */
  __atomic_compare_exchange_n(level, &not_looked, hybridlog_read_levels(), 0, __ATOMIC_SEQ_CST,
                              __ATOMIC_SEQ_CST);
}

static inline const struct hybridlog_core* hybridlog_find_core(void) {
  hybridlog_look_for_core(); /* for a static constructor that has run before ours */
  /* Acquire: pairs with the core's store in join(). */
  return __atomic_load_n(&HYBRIDLOG_DETAIL_LINK.core, __ATOMIC_ACQUIRE);
}

struct hybridlog_line {
  char bytes[2048]; /* a line that fits is written at once, and no other thread's can tear it */
  size_t size;
};

/* Control characters are shown as \xNN, so that a terminal does not obey them. */
static inline void hybridlog_add_to_line(struct hybridlog_line* line, const char* text,
                                         size_t size) {
  for (size_t i = 0; i < size; ++i) {
    const unsigned byte = HYBRIDLOG_DETAIL_CAST(unsigned char, text[i]);
    const unsigned next = i + 1 < size ? HYBRIDLOG_DETAIL_CAST(unsigned char, text[i + 1]) : 0U;
    const int is_c1 = byte == 0xC2 && next >= 0x80 && next < 0xA0 ? 1 : 0;
    if (line->size + 5 > sizeof(line->bytes)) {
      fwrite(line->bytes, 1, line->size, stderr);
      line->size = 0;
    }
    if ((byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F || is_c1 != 0) {
      snprintf(line->bytes + line->size, 5, "\\x%02x", is_c1 != 0 ? next : byte);
      line->size += 4;
      if (is_c1 != 0) ++i;
    } else {
      line->bytes[line->size++] = text[i];
    }
  }
}

/* [WARNING][myops][kernels.cpp:12] text */
static inline void hybridlog_print_line(const char* logger, int level, const char* file, int number,
                                        const char* text, size_t text_size) {
  const int saved_errno = errno;
  struct hybridlog_line line;
  char piece[32];
  const char* name = hybridlog_level_name(level);
  line.size = 0;
  if (name != HYBRIDLOG_DETAIL_NULL) {
    snprintf(piece, sizeof(piece), "[%s][", name);
  } else {
    snprintf(piece, sizeof(piece), "[Level %d][", level);
  }
  hybridlog_add_to_line(&line, piece, strlen(piece));
  if (logger == HYBRIDLOG_DETAIL_NULL || *logger == 0) logger = "root";
  hybridlog_add_to_line(&line, logger, strlen(logger));
  hybridlog_add_to_line(&line, "][", 2);
  if (file == HYBRIDLOG_DETAIL_NULL) file = "(unknown file)";
  for (const char* at = file; *at != 0; ++at) {
    if (*at == '/' || *at == '\\') file = at + 1;
  }
  hybridlog_add_to_line(&line, file, strlen(file));
  snprintf(piece, sizeof(piece), ":%d] ", number);
  hybridlog_add_to_line(&line, piece, strlen(piece));
  if (text != HYBRIDLOG_DETAIL_NULL) hybridlog_add_to_line(&line, text, text_size);
  hybridlog_add_to_line(&line, "\n", 1);
  fwrite(line.bytes, 1, line.size, stderr);
  fflush(stderr);
  errno = saved_errno;
}
/* NOLINTEND(modernize-*) */

#endif /* HYBRIDLOG_DETAIL_CORE_OR_STDERR_H_ */
