#include "core/environment/launchers.h"

#include <hybridlog/detail/launchers.h>

#include "core/environment/variables.h"

namespace hybridlog::core {

std::optional<Placement> read_placement(std::vector<std::string>& problems) {
  const auto ignore = [&](const char* name) {
    ignore_variable(problems, name, variable(name), "a whole number, 0 or more");
  };
  const detail::Place place = detail::PlaceReader(ignore).read();
  if (place.rank == detail::kUnset) return std::nullopt;
  return Placement{place.rank, place.local_rank, place.world_size, place.certain};
}

}  // namespace hybridlog::core
