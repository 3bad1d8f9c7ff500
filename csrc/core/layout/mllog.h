// Lays out the events of <hybridlog/mllog.h> byte for byte as Python's hybridlog.mllog would.
#pragma once

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/registry/site.h"

namespace hybridlog::core {

// For a call whose `mllog` is set. An event that cannot be written whole becomes a line that says
// so. Never calls malloc.
void format_mllog(Buffer& out, const Call& call, Nanoseconds time, Buffer& scratch);

}  // namespace hybridlog::core
