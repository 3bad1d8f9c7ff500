// One file's part in the cap on a rank's files, as docs/run-files.md describes it. The file is
// rotated with one backup, and this removes the backup first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/buffer.h"
#include "core/base/clock.h"

namespace hybridlog::core {

// But for the constructor, safe in a signal handler.
class SizeCap {
 public:
  // `total` is for all of the rank's files. In eighths: the text and its backup get one each, the
  // JSON and its backup two each, and the kept lines and their next version one each.
  SizeCap(const std::string& path, std::uint64_t total, bool is_json);

  const std::string& backup() const { return backup_; }
  std::uint64_t file_size() const { return is_json_ ? total_ / 4 : total_ / 8; }
  std::size_t longest_line() const;
  // The line itself, or a shorter one that lives in `spare`. Empty if there is no memory.
  std::string_view fitted(std::string_view line, Buffer& spare) const;
  bool has_rotated() const;

  // These two are called under the lock of the file. False if the backup has to stay.
  bool remove_backup();
  // As a run with a higher cap, or with none, leaves it.
  void remove_backup_if_too_long();

 private:
  bool keep_lines_of(int backup);

  const std::uint64_t total_;
  const bool is_json_;
  const std::string backup_;
  std::string kept_;
  std::string next_kept_;
  bool is_backup_checked_ = false;
  Nanoseconds next_try_ = 0;
};

}  // namespace hybridlog::core
