// Counters that show whether the program is making progress. Only their changes mean anything.
#pragma once

#include <cstdint>

namespace hybridlog::core {

struct Activity {
  // The main thread's records and changes of the context, and any thread's change of `step`.
  std::uint64_t main = 0;
  std::uint64_t lines = 0;  // that any thread has given to our sinks
  std::uint64_t context_changes = 0;
  std::uint64_t events = 0;
};

}  // namespace hybridlog::core
