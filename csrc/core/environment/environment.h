// What the environment says: our own variables, and the launchers'.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/environment/launchers.h"

namespace hybridlog::core {

using Levels = std::vector<std::pair<std::string, int>>;  // by logger; "" is the root

// Text such as "INFO,myops=DEBUG". Items that are not as kLevelSyntax says go to `rejected`.
Levels parse_levels(std::string_view text, std::vector<std::string>& rejected);
constexpr std::string_view kLevelSyntax =
    "LEVEL or LOGGER=LEVEL, with a number, TRACE, DEBUG, INFO, WARNING, ERROR or CRITICAL";

struct Environment {
  std::size_t buffer_cap = std::size_t{256} << 20;
  bool handle_signals = true;
  bool samples = true;
  bool is_buffered = false;
  bool writes_in_call = false;  // a native call waits until our handlers have written its line
  bool is_synchronous = false;  // and a line that none of them can write goes to stderr
  Levels levels;
  Levels history;
  std::optional<Placement> placement;  // none outside a job
  std::vector<std::string> problems;   // a sentence for each value that was ignored
};

Environment read_environment();

}  // namespace hybridlog::core
