// This process's place in a job, from the variables that its launcher has set.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hybridlog::core {

struct Placement {
  int rank = 0;
  int local_rank = 0;
  int world_size = 1;
  bool certain = true;  // false if only the process group will tell
};

// None outside a job. `problems` gets a sentence for each value that was ignored.
std::optional<Placement> read_placement(std::vector<std::string>& problems);

}  // namespace hybridlog::core
