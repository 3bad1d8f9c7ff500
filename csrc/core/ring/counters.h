// Counts native records, so that none goes missing in silence.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/base/buffer.h"

namespace hybridlog::core {

// The number that the consumer gives a native record, from 1. Other lines have 0.
using Serial = std::uint64_t;

// Why a record never reached the consumer.
enum class DropCause : std::uint8_t {
  NoRoom,
  DeviceFull,
  DeviceSites,
  DeviceUnfinished,
  DeviceDamaged,
};
constexpr std::array kDropCauses{DropCause::NoRoom, DropCause::DeviceFull, DropCause::DeviceSites,
                                 DropCause::DeviceUnfinished, DropCause::DeviceDamaged};

// Under the consumer's lock, except for count_drop() and dropped().
class RecordCounters {
 public:
  void count_drop(DropCause why = DropCause::NoRoom, std::uint64_t count = 1) {
    dropped_[static_cast<std::size_t>(why)].fetch_add(count);
  }
  std::uint64_t dropped(DropCause why) const {
    return dropped_[static_cast<std::size_t>(why)].load();
  }
  std::uint64_t dropped() const {
    std::uint64_t all = 0;
    for (const DropCause why : kDropCauses) all += dropped(why);
    return all;
  }

  Serial take() { return ++taken_; }
  std::uint64_t taken() const { return taken_; }

  // A handler will not get this record. It counts once, however many handlers lose it.
  void lose(Serial serial) {
    if (serial == 0) return;
    if (seen_.reserve(kWords * sizeof(Word))) {
      const auto group = static_cast<std::uint32_t>(serial / 32);
      const std::uint32_t bit = 1U << (serial % 32);
      Word& word = reinterpret_cast<Word*>(seen_.data())[group % kWords];
      if (word.group != group) word = {group, 0};
      if ((word.bits & bit) != 0) return;
      word.bits |= bit;
    }
    ++lost_;
  }
  std::uint64_t lost() const { return lost_; }

 private:
  // Remembers the losses among the last four million records, in pages that only losses touch.
  struct Word {
    std::uint32_t group;
    std::uint32_t bits;
  };
  static constexpr std::size_t kWords = std::size_t{1} << 17;

  std::uint64_t taken_ = 0;
  std::uint64_t lost_ = 0;
  Buffer seen_;
  alignas(64) std::array<std::atomic<std::uint64_t>, kDropCauses.size()> dropped_{};
};

}  // namespace hybridlog::core
