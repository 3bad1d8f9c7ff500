// The core's half of hybridlog::cuda::logger(). It runs on the thread that launches the kernel.
#pragma once

#include <hybridlog/detail/abi/device_ring.h>

#include "core/registry/tree.h"

namespace hybridlog::core {

// All zero if the device cannot be set up, of which a warning tells.
abi::device::Handle make_device_handle(const abi::device::Runtime& runtime, const Node& logger);

}  // namespace hybridlog::core
