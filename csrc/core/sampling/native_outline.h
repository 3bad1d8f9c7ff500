// The few native frames of a sample: the innermost one each time that the stack enters a library.
// No signal is sent, so of a thread that runs there are none, unless it spins in a GPU's driver.
#pragma once

#include <array>
#include <optional>

#include "core/base/clock.h"
#include "core/base/descriptor.h"
#include "core/stacks/native_stack.h"

namespace hybridlog::core {

// For one thread. Nothing here calls malloc. `end` is an address in the native frame that runs the
// innermost Python one.
class NativeOutline {
 public:
  void read_sleeping(const Registers& registers, Address end);
  // False if the thread is not inside a GPU's driver.
  bool read_in_driver(Address end);
  // These two are of the last reading.
  bool has_gpu() const { return driver_.first != 0; }
  bool is_in_driver() const;
  // The keys `native`, `libraries` and `has_gpu`.
  void append_json(Buffer& out);
  void forget_libraries() {
    count_ = 0;
    libraries_.reset();
  }
  void close() { maps_.close(); }

 private:
  struct Code {
    Address place = 0;
    const Library* library = nullptr;
    std::optional<FrameRules> rules;
  };

  Nanoseconds usual_lifetime() const;
  void renew_libraries(Nanoseconds oldest);
  const Code& code_at(Address place);
  bool walk(Registers frame, Address end);
  bool walk_from_return_address(Address slot, Address end);

  NativeStack stack_;
  KnownDescriptor maps_;  // kept open, like the sampler's
  std::optional<Libraries> libraries_;
  const Nanoseconds began_at_ = monotonic_now();
  Nanoseconds libraries_read_at_ = 0;
  bool lacks_library_ = false;
  std::pair<Address, Address> driver_;
  std::array<Code, 256> known_;
  std::array<std::pair<const Library*, Address>, 16> frames_{};
  std::size_t count_ = 0;
};

}  // namespace hybridlog::core
