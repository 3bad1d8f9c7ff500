// Moves the records of one device's ring into a ring like any thread's, where the consumer finds
// them. It makes no CUDA call, and calls no malloc.
#pragma once

#include <hybridlog/detail/abi/device_ring.h>

#include <array>
#include <atomic>
#include <utility>

#include "core/device/device_clock.h"
#include "core/device/device_sites.h"
#include "core/ring/rings.h"

namespace hybridlog::core {

enum class Look : std::uint8_t {
  Quick,     // stops at the first slot that no thread has begun
  Thorough,  // reads every mark, which takes microseconds
  Last,      // the same, and counts the records that are not whole as lost
};

// Under the consumer's lock, once a kernel can have a handle.
class DeviceReader {
 public:
  using Word = abi::device::Word;

  // `ring` is zeroed, and `first_site` is the first of kEntries ids that were set aside.
  DeviceReader(int device, abi::device::Ring& ring, Producer& producer, std::uint32_t first_site,
               Registry& registry, Rings& rings);

  // See DeviceClock for the cutoff.
  void poll(Look look, std::uint64_t cutoff);
  // From any thread, before a level changes with no look: the records so far have passed the old
  // one.
  void pass_all_at_next_look() { unfiltered_at_.store(rings_.clock.ticks()); }
  // What the device must start from, if no record is under way.
  void describe(abi::device::State& state) const;
  // True once, after something other than a log call has written to the ring.
  bool take_damage_report() { return is_damaged_ && !std::exchange(is_damage_told_, true); }

 private:
  enum class Progress : std::uint8_t { Awaited, Whole, Done };

  Word mark_of(Word ticket) const;
  Progress& progress_of(Word ticket) { return progress_[ticket % abi::device::kSlots]; }
  void find_end(Look look);
  void take_whole_slots(std::uint64_t cutoff);
  void take(Word ticket);
  void give_up_below(Word ticket);
  void free_slots(Look look);
  void count_misses();
  void drop_damaged();

  const int device_;
  abi::device::Ring& ring_;
  Producer& producer_;
  const Registry& registry_;
  Rings& rings_;
  DeviceSites sites_;
  DeviceClock clock_;
  Buffer record_;

  Word tail_ = abi::device::kFirstTicket;
  Word end_ = tail_;  // past the newest ticket that was seen
  std::array<Progress, abi::device::kSlots> progress_{};
  std::array<Word, abi::device::kMisses> misses_{};

  // At the last thorough look, no ticket from this one on had been begun.
  Word unseen_from_ = tail_;
  std::uint64_t looked_at_;
  std::uint64_t looked_before_tail_at_ = looked_at_;  // the same, for all from `tail_` on
  std::atomic<std::uint64_t> unfiltered_at_{0};
  // The tickets below this one have been waited for since then.
  Word awaited_below_ = tail_;
  Nanoseconds awaited_since_ = 0;

  bool is_damaged_ = false;
  bool is_damage_told_ = false;
};

}  // namespace hybridlog::core
