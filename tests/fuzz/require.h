#pragma once

#include <cstdio>
#include <cstdlib>

// libFuzzer keeps the input that aborts.
inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "broken property: %s\n", property);
  std::abort();
}
