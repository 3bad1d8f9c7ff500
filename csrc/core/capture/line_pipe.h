// A pipe whose lines become records.
#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <array>
#include <cstddef>
#include <string_view>

#include "core/base/clock.h"
#include "core/base/descriptor.h"

namespace hybridlog::core {

// One thread at a time, except for has_input().
class LinePipe {
 public:
  // `source` is its records' file name.
  LinePipe(const char* source, int level) : source_(source), level_(level) {}

  int level() const { return level_; }
  // -1 once no writer is left, or the program has closed it.
  int read_end() const { return read_end_.get(); }
  bool has_input() const;

  // The caller closes `write_end`. False, with errno set, if there are no descriptors for it.
  bool open(KnownDescriptor& write_end);
  // Logs the whole lines that have arrived. Never waits.
  void read(const abi::Gate* logger);
  // Copies what has arrived to `terminal` instead. It waits a little for room there.
  void pass_on(int terminal);
  // Logs what has no newline yet.
  void end_line(const abi::Gate* logger);
  // The end of the latest burst of output, unless that is long past.
  std::string_view recent_output() const;

  // Processes that still hold the writing end would die of SIGPIPE, so a `cat` takes over from us
  // and copies their output to `terminal`. Safe in a signal handler.
  void hand_over(int terminal);
  void close() { read_end_.close(); }

 private:
  static constexpr std::size_t kRecentBytes = 4096;

  std::size_t bytes_waiting();
  void log(const abi::Gate* logger, std::string_view line) const;
  void remember(std::string_view bytes);

  const char* const source_;
  const int level_;
  KnownDescriptor read_end_;

  // Left uninitialised, so that only the pages in use cost memory.
  std::array<char, abi::kMessageLimit> line_;
  std::size_t line_size_ = 0;
  std::array<char, kRecentBytes> recent_;
  std::size_t recent_size_ = 0;
  Nanoseconds recent_at_ = 0;
};

}  // namespace hybridlog::core
