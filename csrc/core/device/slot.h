// A copy of one slot of a device's ring, which the device can no longer change.
#pragma once

#include <hybridlog/detail/abi/device_ring.h>

#include <array>

#include "core/base/buffer.h"

namespace hybridlog::core {

class Slot {
 public:
  using Word = abi::device::Word;

  Slot(const abi::device::Ring& ring, Word ticket);

  // Whether it is as a thread at the site with this key wrote it.
  bool is_intact(Word key) const;

  unsigned entry() const { return words_[abi::device::kOrigin] & 0xFFFF; }
  std::uint32_t logger() const { return words_[abi::device::kOrigin] >> 32; }
  Word time() const { return words_[abi::device::kTime]; }
  Word launched() const { return words_[abi::device::kLaunched]; }

  // The arguments and the fields, as a call site on the host would write them. False if a value is
  // of no known kind.
  bool append_values(Buffer& out, int device) const;

 private:
  abi::device::Kind kind_at(std::size_t column) const;

  const Word ticket_;
  std::array<Word, abi::device::kValues + abi::device::kValueWords> words_{};
  std::size_t size_ = 0;
};

}  // namespace hybridlog::core
