// Chooses the old lines of a rank<N>.jsonl that a verdict may need. Safe in a signal handler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/base/buffer.h"

namespace hybridlog::core {

// Give it all the lines in order, and then choose(). Given its own choice and later lines, it
// chooses as it would have from the whole file.
class KeptLines {
 public:
  // Lines give way from the last of these up, and within one the oldest first.
  enum class Need : std::uint8_t { Always, Verdict, Context, None };

  struct Line {
    std::uint64_t position;
    std::uint32_t process;
    std::uint32_t kind;  // its thread, level and call site, or its event
    std::uint32_t size;
    std::uint8_t event;
    std::uint8_t nans;
    std::uint8_t infinities;
    bool is_error;
    bool is_main_threads;
    Need need;
  };

  struct Lines {
    Line* first;
    Line* last;

    Line* begin() const { return first; }
    Line* end() const { return last; }
    std::size_t size() const { return static_cast<std::size_t>(last - first); }
  };

  // `line` has its line end. One that is no whole record is passed over.
  void add(std::string_view line, std::uint64_t position);
  // In order of position, and `size` bytes at most. The first line is always among them.
  Lines choose(std::size_t size);
  bool failed() const { return lines_.failed(); }

 private:
  Buffer lines_;
  bool has_rank_ = false;
};

}  // namespace hybridlog::core
