// How much memory the process has, and how much more it can get. For one thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/buffer.h"
#include "core/base/descriptor.h"

namespace hybridlog::core {

// The control group with the lowest limit among those that the process is in.
struct MemoryGroup {
  std::uint64_t limit = UINT64_MAX;
  std::string statistics;  // the path of its memory.stat
};

class MemoryGauge {
 public:
  std::uint64_t resident();
  // The keys of a `progress` event, each after a comma.
  void append_json(Buffer& out, const MemoryGroup& group);
  void close();

 private:
  std::string_view read(KnownDescriptor& file, const char* path);

  // Kept open, since each open() would borrow a number that the program may be counting on.
  KnownDescriptor process_;
  KnownDescriptor machine_;
  KnownDescriptor group_;
  Buffer text_;
};

}  // namespace hybridlog::core
