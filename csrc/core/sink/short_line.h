// Shortens a line that is too long for a file with a size cap. Safe in a signal handler.
#pragma once

#include <cstddef>
#include <string_view>

#include "core/base/buffer.h"

namespace hybridlog::core {

// Both put at most `size` bytes in `out`, which is a few thousand or more. A text loses its middle.
void shorten_text_line(Buffer& out, std::string_view line, std::size_t size);
// The result is JSON too: its long strings lose their middles, and long containers their ends.
void shorten_json_line(Buffer& out, std::string_view line, std::size_t size);

}  // namespace hybridlog::core
