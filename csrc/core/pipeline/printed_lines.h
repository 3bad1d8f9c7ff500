// Makes lines of what Python's threads write to sys.stdout and sys.stderr.
//
// Each write comes through its thread's ring. A line is kept as a terminal would leave it: without
// colours, and without what a later write has drawn over.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/base/buffer.h"
#include "core/pipeline/python_queue.h"

namespace hybridlog::core {

// Under the consumer's lock. Nothing here calls malloc.
class PrintedLines {
 public:
  class Taker {
   public:
    // `entry` has the site of the line's first write and the time of its last. A late line
    // has not been ended by the program, and may be older than the one before.
    virtual void take_printed(const Entry& entry, std::string_view line, bool is_late) = 0;

   protected:
    ~Taker() = default;
  };

  explicit PrintedLines(Taker& taker) : taker_(taker) {}

  void add(const Entry& entry, int descriptor, std::string_view text);
  // Hands over the lines that have no end yet. What follows them begins a new one.
  void end_all();

 private:
  static constexpr std::size_t kRows = 64;

  // What one thread has written to one stream.
  struct Unfinished {
    bool is_idle() const { return line.empty() && redrawn.empty() && rows_up == 0; }

    int descriptor = 0;
    Entry entry{};
    Buffer thread_name;  // the thread may end before its line does
    Buffer line;
    bool is_at_start = false;       // after "\r", so that the next text replaces the line
    std::size_t row = 0;            // the cursor's, which wraps around
    std::size_t rows_up = 0;        // how far the cursor is above the lowest row
    std::uint32_t moving_site = 0;  // which moved it there
    std::array<std::uint32_t, kRows> sites{};  // which ended each of the last rows
    Buffer redrawn;  // the rows just above the cursor that may be drawn over again
  };

  Unfinished& find(const Entry& entry, int descriptor);
  void append(Unfinished& to, const Entry& entry, std::string_view text);
  // Both return how many bytes they have dealt with.
  std::size_t obey_control(Unfinished& to, const Entry& entry, std::string_view text);
  static std::size_t obey_escape(Unfinished& to, const Entry& entry, std::string_view text);
  static void move_up(Unfinished& unfinished);
  void move_down(Unfinished& unfinished);
  void end(Unfinished& unfinished, bool is_late);
  void end_late(Unfinished& unfinished);
  void hand_over(const Entry& entry, std::string_view line, bool is_late);

  Taker& taker_;
  std::array<Unfinished, 64> unfinished_;
  std::size_t used_ = 0;
};

}  // namespace hybridlog::core
