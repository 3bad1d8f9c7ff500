#include "bindings/levels.h"

#include <algorithm>

#include "bindings/turns.h"

namespace hybridlog::bindings {

void follow_levels() {
  if (!has_unfollowed_levels()) return;
  NativeLevels& levels = state->levels;
  const std::uint64_t set = levels.set;
  const CleanScope clean;
  succeeds_or_reports(nullptr, [] { call(state->package.follow_levels); });
  const Locked locked;
  levels.followed = std::max(levels.followed.load(), set);
}

}  // namespace hybridlog::bindings
