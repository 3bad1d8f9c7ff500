// Brings the levels that native code has set into Python's loggers.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// Needs no GIL.
inline bool has_unfollowed_levels() { return state->levels.followed != state->levels.set; }

// Even if another thread is at it, since this one must not go on before that is done.
void follow_levels();

}  // namespace hybridlog::bindings
