// While descriptors 1 and 2 are captured, a sink that wrote to them would read its own lines back.
#pragma once

#include <array>

#include "core/base/descriptor.h"

namespace hybridlog::core {

struct Bypass {
  bool avoids(const struct stat& file) const {
    return terminal.is_set() && is_same_file(file, pipe);
  }

  KnownDescriptor terminal;  // what the descriptor was before; Python owns it
  struct stat pipe{};
};

// For descriptors 1 and 2, under the consumer's lock. A forked child keeps them, with the pipes.
inline std::array<Bypass, 2> bypasses;

inline bool has_bypasses() {
  return bypasses[0].terminal.is_set() || bypasses[1].terminal.is_set();
}

// Where to write what is meant for `descriptor`, or -1 if the program has closed that. `status` is
// its fstat(), and becomes the result's.
inline int take_bypass(int descriptor, struct stat& status) {
  for (const Bypass& bypass : bypasses) {
    if (bypass.avoids(status)) return bypass.terminal.get(status);
  }
  return descriptor;
}

}  // namespace hybridlog::core
