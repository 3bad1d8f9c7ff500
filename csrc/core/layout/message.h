#pragma once

#include <array>

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/format/simple_format.h"
#include "core/registry/site.h"

namespace hybridlog::core {

// The text of a call, as valid UTF-8 within the message limit. Each thread that renders has its
// own.
class MessageRenderer {
 public:
  // The result lasts until the next call. Never calls malloc.
  std::string_view render(const Call& call, Nanoseconds time);
  // The same for a call site's format, which lasts for ever.
  std::string_view render(std::string_view format, std::string_view values);
  // If so, that call had no fields.
  bool was_simple() const { return was_simple_; }
  void release();

 private:
  std::string_view finish();

  static constexpr int kSlotBits = 6;

  std::array<SimpleFormat, 1 << kSlotBits> formats_{};  // a new one replaces the one in its slot
  bool was_simple_ = false;
  Buffer text_;
  Buffer scratch_;
};

}  // namespace hybridlog::core
