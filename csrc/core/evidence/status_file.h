// rank<N>.<id>.status: the newest line of each kind, written over the last. Any thread may call
// anything, and all but use() is safe in a signal handler.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/buffer.h"
#include "core/base/descriptor.h"
#include "core/base/lock.h"

namespace hybridlog::core {

class StatusFile {
 public:
  enum class Part : std::uint8_t { Progress, Stall, Collectives, Tasks, Signal, Exception, End };

  // Deletes the previous file. The first set() creates the new one. Pass "" for no file.
  void use(const std::string& path);
  // An empty line takes the part out.
  void set(Part part, std::string_view line);
  // In a forked child.
  void abandon() { file_.close(); }

 private:
  Lock lock_;
  std::string path_;
  KnownDescriptor file_;
  bool exists_ = false;
  std::size_t size_ = 0;
  std::array<Buffer, 7> lines_;
  Buffer all_;
};

}  // namespace hybridlog::core
