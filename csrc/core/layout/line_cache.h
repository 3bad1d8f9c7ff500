// Most of a line is the same for all the records of one call site and thread. This keeps the text
// before and after the message, so that it is laid out once a second.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/base/buffer.h"
#include "core/layout/record.h"

namespace hybridlog::core {

class LineCache {
 public:
  struct Key {
    const void* layout;
    Record::Origin origin;
    std::int64_t moment;  // equal if the time in the text is
  };

  static constexpr std::size_t kTextLimit = 928;

  struct Affixes {
    Key key;
    std::uint16_t before_size;
    std::uint16_t after_size;
    std::uint16_t time_end;  // if not 0, the three digits before it are the milliseconds
    double msecs;            // which those digits show
    std::array<char, kTextLimit + kCopyBlock> text;

    std::string_view before() const { return {text.data(), before_size}; }
    std::string_view after() const { return {text.data() + before_size, after_size}; }
  };

  Affixes* find(const Key& key) {
    if (memory_.empty()) return nullptr;
    Affixes& affixes = slot_of(key);
    const bool matches = affixes.key.moment == key.moment && affixes.key.layout == key.layout &&
                         affixes.key.origin == key.origin;
    return matches ? &affixes : nullptr;
  }

  void keep(const Key& key, std::string_view before, std::string_view after,
            std::size_t time_end = 0) {
    if (before.size() + after.size() > kTextLimit) return;
    if (memory_.empty() && !memory_.reserve(kSlots * sizeof(Affixes))) return;
    memory_.resize(kSlots * sizeof(Affixes));
    Affixes& affixes = slot_of(key);
    affixes.key = key;
    affixes.msecs = -1;
    affixes.time_end = static_cast<std::uint16_t>(time_end);
    affixes.before_size =
        static_cast<std::uint16_t>(before.copy(affixes.text.data(), before.size()));
    affixes.after_size =
        static_cast<std::uint16_t>(after.copy(affixes.text.data() + before.size(), after.size()));
  }

  void release() { memory_.release(); }

 private:
  static constexpr std::size_t kSlots = 128;

  Affixes& slot_of(const Key& key) const {
    const std::uint64_t row = reinterpret_cast<std::uintptr_t>(key.layout) * 0x9E3779B97F4A7C15U;
    return reinterpret_cast<Affixes*>(memory_.data())[((row >> 32) + key.origin.hash()) % kSlots];
  }

  Buffer memory_;
};

}  // namespace hybridlog::core
