// The lines that a sink has yet to write, and the count of those that it never will.
#pragma once

#include <cstdint>
#include <new>
#include <string_view>

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/ring/budget.h"
#include "core/ring/counters.h"
#include "core/sink/held_lines.h"
#include "core/sink/target.h"

namespace hybridlog::core {

// Under the consumer's lock.
class Backlog {
 public:
  static constexpr std::size_t kBatch = std::size_t{64} << 10;

  Backlog(Budget& budget, RecordCounters& counters)
      : budget_(budget), counters_(counters), held_(budget) {}
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { budget_.refund(charged_, Stage::Backlog); }

  // Append a line to text(), then give its start to commit(), which may drop it for want of room.
  Buffer& text() { return text_; }
  void commit(std::size_t start, int level, Serial serial) {
    const bool is_usual =
        stalled_since_ == kNever && !text_.failed() && lines_.reserve(sizeof(Line));
    if (!is_usual && !admit(start, level, serial)) return;
    new (lines_.end()) Line{text_.size(), serial};
    lines_.resize(lines_.size() + sizeof(Line));
    native_lines_ += serial != 0 ? 1 : 0;
  }
  // In the place of commit(): sets the line aside until Python has handled the entry `behind`.
  // False, with the line left as it was, if there is no room.
  bool hold(std::size_t start, int level, Serial serial, std::uint64_t behind);
  // Commits the oldest line that was set aside. False if none is due.
  bool release_one(std::uint64_t handled);
  bool holds_lines() const { return !held_.empty(); }

  // Writes what the target takes now, and returns its error. The lines stay.
  int write_to(Target& target);
  // Gives up on the lines that wait.
  void drop(int cause);
  void release_memory();

  bool empty() const { return written_ == text_.size(); }
  std::size_t size() const { return text_.size() - written_; }
  // Places in the run of all bytes so far: where the last line ends, and how far it is done with.
  std::uint64_t end() const { return erased_ + text_.size(); }
  std::uint64_t done() const { return erased_ + written_; }
  bool has_new_batch() const { return text_.size() >= next_batch_at_; }
  std::uint64_t native_lines() const { return native_lines_ + held_.count(); }
  // Since when the target has taken nothing; kNever if nothing waits.
  Nanoseconds stalled_since() const { return stalled_since_; }

  bool waits_for_reader() const { return has_reader_ && stalled_since_ != kNever; }

  // The lines lost since the last forget_losses(), and why the last was; EAGAIN for a stall.
  std::uint64_t lost() const { return lost_; }
  std::uint64_t ever_lost() const { return ever_lost_; }
  int cause() const { return cause_; }
  bool has_recovered() const { return wrote_since_loss_ && empty(); }
  void forget_losses() { lost_ = 0; }

 private:
  // A file takes a byte a third quicker in writes of this size. A pipe holds only kBatch.
  static constexpr std::size_t kFileBatch = 4 * kBatch;

  struct Line {
    std::size_t end;
    Serial serial;
  };

  Line* lines() const { return reinterpret_cast<Line*>(lines_.data()); }
  std::size_t line_count() const { return lines_.size() / sizeof(Line); }
  // Drops the line if there is no room for it.
  __attribute__((cold)) bool admit(std::size_t start, int level, Serial serial);
  bool find_room(int level);
  void lose(Serial serial, int cause);
  int write_some(Target& target);
  void compact();

  Budget& budget_;
  RecordCounters& counters_;
  HeldLines held_;
  Buffer text_;
  Buffer lines_;
  std::uint64_t erased_ = 0;
  std::size_t written_ = 0;
  std::size_t first_line_ = 0;
  std::size_t next_batch_at_ = kBatch;
  std::size_t charged_ = 0;
  std::uint64_t native_lines_ = 0;
  Nanoseconds stalled_since_ = kNever;

  bool has_reader_ = false;
  bool in_line_ = false;  // the last write ended inside a line
  bool torn_ = false;     // and the rest of that line was dropped
  bool wrote_since_loss_ = false;
  std::uint64_t lost_ = 0;
  std::uint64_t ever_lost_ = 0;
  int cause_ = 0;
};

}  // namespace hybridlog::core
