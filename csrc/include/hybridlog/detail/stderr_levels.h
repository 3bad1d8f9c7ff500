/* SPDX-License-Identifier: Apache-2.0 */
/* What HYBRIDLOG_LEVEL means where there is no core: the same as to a core. In C, for c_api.h. */
#ifndef HYBRIDLOG_DETAIL_STDERR_LEVELS_H_
#define HYBRIDLOG_DETAIL_STDERR_LEVELS_H_

/* NOLINTBEGIN(modernize-*): this is C */
#include <hybridlog/detail/abi/link.h>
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

struct hybridlog_span {
  const char* text;
  size_t size;
};

static inline struct hybridlog_span hybridlog_trimmed(const char* first, const char* end) {
  struct hybridlog_span span;
  while (first != end && strchr(" \t\r\n", *first) != HYBRIDLOG_DETAIL_NULL) ++first;
  while (first != end && strchr(" \t\r\n", end[-1]) != HYBRIDLOG_DETAIL_NULL) --end;
  span.text = first;
  span.size = HYBRIDLOG_DETAIL_CAST(size_t, end - first);
  return span;
}

/* -1 if it is none. */
static inline int32_t hybridlog_level_of(struct hybridlog_span span) {
  char word[10] = {0};
  if (span.size == 0 || span.size >= sizeof(word)) return -1;
  for (size_t i = 0; i < span.size; ++i) {
    const char c = span.text[i];
    word[i] = HYBRIDLOG_DETAIL_CAST(char, c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
  }
  if (strspn(word, "0123456789") == span.size)
    return HYBRIDLOG_DETAIL_CAST(int32_t, strtol(word, HYBRIDLOG_DETAIL_NULL, 10));
  for (int known = 5; known <= 50; known += known == 5 ? 5 : 10) {
    if (strcmp(word, hybridlog_level_name(known)) == 0) return known;
  }
  if (strcmp(word, "NOTSET") == 0) return 0;
  if (strcmp(word, "WARN") == 0) return 30;
  return strcmp(word, "FATAL") == 0 ? 50 : -1;
}

/* Takes "LEVEL" or "LOGGER=LEVEL" off `*setting`. The root's name is empty. */
__attribute__((cold)) static inline int32_t hybridlog_take_level(const char** setting,
                                                                 struct hybridlog_span* logger) {
  const char* const item = *setting;
  const char* const end = item + strcspn(item, ",");
  const char* level = end;
  while (level != item && level[-1] != '=') --level;
  *logger = hybridlog_trimmed(item, level != item ? level - 1 : item);
  if (logger->size == 4 && memcmp(logger->text, "root", 4) == 0) logger->size = 0;
  *setting = *end == ',' ? end + 1 : end;
  return hybridlog_level_of(hybridlog_trimmed(level, end));
}

struct hybridlog_own_level {
  struct hybridlog_own_level* next;
  const char* name;
  int32_t level;
  int is_set; /* by the program, so that a core is to hear of it */
};

/* The level of the logger, or else of its nearest ancestor that has one. */
__attribute__((cold)) static inline int32_t hybridlog_level_for(
    const char* setting, const struct hybridlog_own_level* levels, const char* logger) {
  size_t size = logger != HYBRIDLOG_DETAIL_NULL ? strlen(logger) : 0;
  for (;;) {
    int32_t own = size == 0 ? 30 : 0;
    for (const char* rest = setting; *rest != 0;) {
      struct hybridlog_span name;
      const int32_t level = hybridlog_take_level(&rest, &name);
      if (level >= 0 && name.size == size && (size == 0 || memcmp(name.text, logger, size) == 0))
        own = level;
    }
    for (const struct hybridlog_own_level* one = levels; one != HYBRIDLOG_DETAIL_NULL;
         one = one->next) {
      if (strlen(one->name) == size && (size == 0 || memcmp(one->name, logger, size) == 0))
        own = __atomic_load_n(&one->level, __ATOMIC_RELAXED);
    }
    if (own != 0 || size == 0) return own;
    while (--size != 0 && logger[size] != '.') {
    }
  }
}

/* No logger's level is below this. */
static inline int32_t hybridlog_lowest_level(const char* setting) {
  int32_t lowest = hybridlog_level_for(setting, HYBRIDLOG_DETAIL_NULL, "");
  while (*setting != 0) {
    struct hybridlog_span name;
    const int32_t level = hybridlog_take_level(&setting, &name);
    if (name.size != 0 && level > 0 && level < lowest) lowest = level;
  }
  return lowest;
}
/* NOLINTEND(modernize-*) */

#endif /* HYBRIDLOG_DETAIL_STDERR_LEVELS_H_ */
