// How often each process group was found to be in use. Nobody waits; the sampler takes the counts.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace hybridlog::core {

class GroupUses {
 public:
  // A group for which there is no slot is left out.
  void add(std::uint32_t group) {
    for (std::atomic<std::uint64_t>& slot : slots_) {
      std::uint64_t seen = slot.load();
      while (seen == 0 || seen >> 32 == group) {
        if (slot.compare_exchange_weak(seen, (seen | (std::uint64_t{group} << 32)) + 1)) return;
      }
    }
  }

  // Calls `take` with a group and a count, perhaps twice for one group.
  template <class Take>
  void take_all(const Take& take) {
    for (std::atomic<std::uint64_t>& slot : slots_) {
      if (const std::uint64_t seen = slot.exchange(0))
        take(static_cast<std::uint32_t>(seen >> 32), static_cast<std::uint32_t>(seen));
    }
  }

 private:
  std::array<std::atomic<std::uint64_t>, 32> slots_{};
};

}  // namespace hybridlog::core
