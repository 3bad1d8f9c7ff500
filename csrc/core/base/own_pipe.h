#pragma once

namespace hybridlog::core {

// Whether the descriptor is a pipe whose reading end this process has. It allocates.
bool is_read_here(int descriptor);

}  // namespace hybridlog::core
