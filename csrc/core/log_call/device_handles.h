// The core's half of hybridlog::cuda::logger(). It runs on the thread that launches the kernel.
#pragma once

#include <hybridlog/detail/abi/device_ring.h>

#include "core/registry/tree.h"

namespace hybridlog::core {

// If the device cannot be set up, it logs a warning and returns a handle that is all zero.
abi::device::Handle make_device_handle(const abi::device::Runtime& runtime, const Node& logger);

}  // namespace hybridlog::core
