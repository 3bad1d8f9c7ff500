/* A C library that logs through the C header. */
#include <hybridlog/c_api.h>
#include <stdio.h>
#include <string.h>

enum { LEVEL_DEBUG = 10, LEVEL_INFO = 20, LEVEL_WARNING = 30 };

/* Formats nothing, and evaluates no argument, while the level is off. */
#define SOLVER_LOG(level, ...)                                                            \
  do {                                                                                    \
    if (hybridlog_enabled("solver", level)) {                                             \
      char text_[512];                                                                    \
      snprintf(text_, sizeof text_, __VA_ARGS__);                                         \
      hybridlog_log("solver", level, __FILE__, __LINE__, __func__, text_, strlen(text_)); \
    }                                                                                     \
  } while (0)

void solve(int steps) {
  SOLVER_LOG(LEVEL_DEBUG, "allocating");
  SOLVER_LOG(LEVEL_INFO, "solving in %d steps", steps);
  SOLVER_LOG(LEVEL_WARNING, "did not converge");
}
