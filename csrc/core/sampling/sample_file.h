// rank<N>.samples, as docs/run-files.md describes it. For one thread. Only the constructor calls
// malloc.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/buffer.h"
#include "core/base/descriptor.h"

namespace hybridlog::core {

class SampleFile {
 public:
  using Key = std::uint16_t;
  static constexpr Key kUnknown = 0;
  static constexpr std::int64_t kLongestGap = 100;  // in instants

  // `id` tells this process's lines from others'.
  SampleFile(const std::string& path, std::string id);

  bool has(const std::string& path, const std::string& id) const {
    return path == path_ && id == id_;
  }

  // `json` has the keys that say what the thread was doing, each after a comma.
  Key key_of(std::string_view json);
  // An instant that is skipped is unknown. Call write() before a longer gap.
  void add(std::int64_t instant, Key key);
  // `name` is the list's key. A line has one such list.
  void add_step(std::string_view name, std::int64_t step, std::int64_t millisecond);
  void add_group(std::uint32_t group, std::uint32_t count);
  std::int64_t unwritten() const { return count_; }
  bool has_written() const { return has_written_; }
  // No key outlasts this call, since the next lines may go to a new file.
  void write(bool may_create);
  void close() { file_.close(); }

 private:
  static constexpr std::size_t kMostKeys = 8192;
  struct Entry {
    std::uint64_t hash = 0;
    Key key = kUnknown;
  };

  void begin_line(Buffer& out) const;
  void begin_file();

  const std::string path_;
  const std::string older_path_;
  const std::string id_;
  KnownDescriptor file_;
  bool has_written_ = false;
  off_t written_ = 0;  // to this file
  std::array<Entry, 2 * kMostKeys> entries_;
  Key last_key_ = kUnknown;
  Buffer definitions_;  // those that the file does not have yet
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
  Buffer samples_;
  std::string_view steps_name_;
  Buffer steps_;
  std::int64_t last_step_ = 0;
  std::int64_t last_millisecond_ = 0;
  Buffer groups_;
};

}  // namespace hybridlog::core
