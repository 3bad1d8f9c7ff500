#pragma once

#include <cstddef>

#include "core/base/buffer.h"
#include "core/pipeline/event.h"

namespace hybridlog::core {

// An event with no stacks, and with its texts cut to about `size` bytes before they are escaped.
// Safe in a signal handler.
class ShortEvent {
 public:
  ShortEvent(const Event& whole, std::size_t size);

  const Event& event() const { return event_; }

 private:
  Buffer json_;
  Buffer traceback_;
  Event event_;
};

}  // namespace hybridlog::core
