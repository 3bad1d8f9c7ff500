// rank<N>.<id>.status: the newest line of each kind, written over the last. It is padded with
// spaces, which keeps room on the disk for the process's end. Any thread may call anything, and all
// but use() is safe in a signal handler.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/buffer.h"
#include "core/base/descriptor.h"
#include "core/base/lock.h"

namespace hybridlog::core {

// Whether `path` has been deleted or replaced since `file` was opened by it.
bool has_lost_name(const KnownDescriptor& file, const char* path);

class StatusFile {
 public:
  // In the order in which they get room on a full disk. rank<N>.jsonl did not take the lost ones.
  enum class Part : std::uint8_t {
    LostEnd,
    End,
    Progress,
    LostException,
    LostSignal,
    LostCaught,
    Exception,
    Signal,
    Stall,
    Collectives,
    Tasks,
    LostCollectives,
  };
  enum class Presence : std::uint8_t { There, Gone, GoneAndFolderIsNew };

  static constexpr std::size_t kReserve = std::size_t{16} << 10;

  // Deletes the previous file, unless that has a lost event, and creates the new one. Pass "" for
  // no file.
  void use(const std::string& path);
  // An empty line takes the part out. False if another thread has the file for too long.
  bool set(Part part, std::string_view line);
  // Deletes the file, until the next set() or restore().
  void remove();
  Presence presence();
  // Makes the file anew. Never its folder, since the program's own mkdir() would then fail.
  bool restore();
  // In a forked child.
  void abandon() { file_.close(); }

 private:
  Buffer& line_of(Part part) { return lines_[static_cast<std::size_t>(part)]; }
  void close(bool deletes);
  bool write();
  std::size_t write_in(int descriptor, std::size_t size);

  Lock lock_;
  std::string path_;
  std::string folder_;
  struct stat known_folder_{};
  KnownDescriptor file_;
  std::size_t size_ = 0;
  std::size_t used_ = 0;  // the rest is padding
  std::array<Buffer, static_cast<std::size_t>(Part::LostCollectives) + 1> lines_;
  Buffer all_;
};

}  // namespace hybridlog::core
