/* A C library that logs through the C header. */
#define _GNU_SOURCE /* for vasprintf */
#include <hybridlog/c_api.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEVEL_DEBUG = 10, LEVEL_INFO = 20, LEVEL_WARNING = 30 };

__attribute__((format(printf, 5, 6))) static void solver_log(int level, const char* file, int line,
                                                             const char* function,
                                                             const char* format, ...) {
  char* text = NULL;
  va_list arguments;
  va_start(arguments, format);
  const int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  const char* shown = size >= 0 ? text : format;
  hybridlog_log("solver", level, file, line, function, shown, strlen(shown));
  if (size >= 0) free(text);
}

/* Formats nothing, and evaluates no argument, while the level is off. */
#define SOLVER_LOG(level, ...)                                      \
  do {                                                              \
    if (hybridlog_enabled("solver", level))                         \
      solver_log(level, __FILE__, __LINE__, __func__, __VA_ARGS__); \
  } while (0)

void solve(int steps) {
  SOLVER_LOG(LEVEL_DEBUG, "allocating");
  SOLVER_LOG(LEVEL_INFO, "solving in %d steps", steps);
  SOLVER_LOG(LEVEL_WARNING, "did not converge");
}
