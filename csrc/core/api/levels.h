// Changes of levels, from either language.
#pragma once

#include <functional>

namespace hybridlog::core {

// `apply` runs under config_mutex. Levels are for the callers of log functions, so it does not wait
// for the consumer.
void change_levels(const std::function<void()>& apply);
// Once a change is complete, and under no lock of the core's: calls libraries back.
void tell_level_watches();

}  // namespace hybridlog::core
