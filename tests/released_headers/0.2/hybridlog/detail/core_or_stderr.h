/* With HYBRIDLOG_OPTIONAL: the core if the process has one, and stderr if not. In C, for c_api.h.
 */
#ifndef HYBRIDLOG_DETAIL_CORE_OR_STDERR_H_
#define HYBRIDLOG_DETAIL_CORE_OR_STDERR_H_

/* NOLINTBEGIN(modernize-*): this is C */
#include <errno.h>
#include <hybridlog/detail/link.h>
#include <stdio.h>
#include <stdlib.h>

/* Null for a level that has none. */
static inline const char* hybridlog_level_name(int level) {
  switch (level) {
    case 5:
      return "TRACE";
    case 10:
      return "DEBUG";
    case 20:
      return "INFO";
    case 30:
      return "WARNING";
    case 40:
      return "ERROR";
    case 50:
      return "CRITICAL";
    default:
      return HYBRIDLOG_DETAIL_NULL;
  }
}

/* The last item of HYBRIDLOG_LEVEL that is a level and names no logger; else WARNING. */
static inline int32_t hybridlog_stderr_level(void) {
  int32_t level = 30;
  const char* rest = getenv("HYBRIDLOG_LEVEL"); /* NOLINT(concurrency-mt-unsafe) */
  while (rest != HYBRIDLOG_DETAIL_NULL) {
    char item[10] = {0};
    size_t size = 0;
    for (; *rest != 0 && *rest != ','; ++rest) {
      const int upper = *rest >= 'a' && *rest <= 'z' ? *rest - 'a' + 'A' : *rest;
      if (*rest != ' ' && *rest != '\t' && size++ < 9)
        item[size - 1] = HYBRIDLOG_DETAIL_CAST(char, upper);
    }
    if (size != 0 && strspn(item, "0123456789") == size)
      level = HYBRIDLOG_DETAIL_CAST(int32_t, strtol(item, HYBRIDLOG_DETAIL_NULL, 10));
    for (int known = 5; known <= 50; known += known == 5 ? 5 : 10) {
      if (strcmp(item, hybridlog_level_name(known)) == 0) level = known;
    }
    if (strcmp(item, "NOTSET") == 0) level = 0;
    if (strcmp(item, "WARN") == 0) level = 30;
    if (strcmp(item, "FATAL") == 0) level = 50;
    rest = *rest == ',' ? rest + 1 : HYBRIDLOG_DETAIL_NULL;
  }
  return level;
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
  /* This fails if a core has come meanwhile. */
  __atomic_compare_exchange_n(level, &not_looked, hybridlog_stderr_level(), 0, __ATOMIC_SEQ_CST,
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
