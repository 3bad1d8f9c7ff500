// The call sites that one device has sent: see detail/device/site.h.
#pragma once

#include <hybridlog/detail/abi/device_ring.h>

#include <array>

#include "core/base/buffer.h"
#include "core/registry/registry.h"

namespace hybridlog::core {

// Under the consumer's lock. Never destroyed, since the registry points into it.
class DeviceSites {
 public:
  struct Site {
    abi::device::Word key = 0;  // 0 until it is known
    std::uint32_t id = kRuntimeSite;
    Buffer text;
  };

  // `first_id` is the first of kEntries that were set aside.
  DeviceSites(Registry& registry, const abi::device::Ring& ring, std::uint32_t first_id)
      : registry_(registry), ring_(ring), first_id_(first_id) {}

  // `entry` comes from a whole record. Null if it has been written over.
  const Site* find(unsigned entry) {
    if (entry >= sites_.size()) return nullptr;
    return sites_[entry].key != 0 || learn(entry) ? &sites_[entry] : nullptr;
  }

  // An entry keeps its site for ever, so a device that was reset must be told of them.
  void tell(abi::device::State& state) const;

 private:
  bool learn(unsigned entry);

  Registry& registry_;
  const abi::device::Ring& ring_;
  const std::uint32_t first_id_;
  std::array<Site, abi::device::kEntries> sites_;
};

}  // namespace hybridlog::core
