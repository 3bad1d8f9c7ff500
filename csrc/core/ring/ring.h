// A queue of records from one writer to one reader, neither of which ever waits.
//
// It is a chain of blocks. The writer fills the last and links another; the reader hands each
// emptied block back to the budget, from which the writer gets it again. So a ring at rest turns
// through two blocks, a burst lengthens it, and the memory returns without the writer's help.
//
// Why it is right on a weakly ordered processor, aarch64 included:
//  1. The writer stores a record, then `head` with release. The reader loads `head` with acquire
//     and reads only below it, so it sees whole records.
//  2. To leave a block the writer stores its `end`, then its `next` with release. The reader loads
//     `next` with acquire, so it sees `end`, every record below it and the new block's header.
//  3. The reader trusts `head` only if it points into the block being read. If it points further
//     on, the acquire in 1 has made `next` visible, which the reader loads second. If it still
//     points into the block before, there is nothing to read yet.
//  4. Bytes are never overwritten in place. A block is reused only through the budget, whose lock
//     orders the reader's last read before the next writer's first write.
//  5. After a record the writer loads `notify`, with no fence between. A reader that is about to
//     sleep stores `notify`, runs membarrier(), which is a full fence on every running thread, and
//     looks again. So the reader sees the record, or the writer sees the flag.
#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

#include "core/ring/budget.h"

namespace hybridlog::core {

// The reasons for which abi::Writer::notify may be set.
constexpr std::uint32_t kWakeDrain = 1;    // set by any thread
constexpr std::uint32_t kOnReturn = 2;     // set by the writing thread: see on_return.h
constexpr std::uint32_t kUnpublished = 4;  // only in an UnpublishedWriter

// One cache line, all of which is the writing thread's own.
struct RingWriter : abi::Writer {
  const char* last_record;  // where the newest record begins, while kOnReturn is set
  // Sites whose records need nothing on return, for as long as `*route_version` reads
  // `quiet_version`.
  const std::atomic<std::uint32_t>* route_version = nullptr;
  std::uint32_t quiet_version = 0;
  std::array<std::uint32_t, 4> quiet_sites{};
};

class Ring {
 public:
  // Takes `first` over.
  Ring(Budget& budget, Stage stage, Block* first);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // The writer's side. Call sites write through writer() directly while it has room.
  RingWriter& writer() { return writer_; }
  // Where to write a record of `size` bytes; null if the budget has no room for its level.
  char* reserve(std::size_t size, int level);
  void publish(std::size_t size);
  // Makes call sites ask for all but the next `size` bytes, until show_room() or reserve().
  void hide_room(std::size_t size = 0) { writer_.limit = head() + size; }
  void show_room() { writer_.limit = rationed_ ? head() : last_->limit(); }
  // A block made for one huge record should not stay with a thread that logs no more.
  bool in_huge_block() const {
    return last_->size > budget_.block_size() && last_->size != budget_.long_block_size();
  }
  void leave_huge_block();

  // The reader's side. The next record, or null.
  const char* peek() { return read_ != readable_ ? read_ : look_further(); }
  void pop(std::size_t size) { read_ += size; }
  // That record, and those after it that are known to be in its block.
  std::string_view peek_several() {
    const char* first = peek();
    return {first, first != nullptr ? static_cast<std::size_t>(readable_ - first) : 0};
  }
  // Under both sides' locks. `visit(record)` returns the record's size.
  template <class Visit>
  void for_each_unread(const Visit& visit) const {
    const char* at = read_;
    for (Block* block = first_; block != nullptr; block = block->next.load()) {
      if (block != first_) at = block->data();
      for (const char* end = block == last_ ? head() : block->end; at != end;) at += visit(at);
    }
  }
  // Whether no more than a page follows that record, whose size is given.
  bool is_near_end(std::size_t size) const;

 private:
  char* head() const { return __atomic_load_n(&writer_.head, __ATOMIC_RELAXED); }
  std::size_t next_block_size();
  bool link(std::size_t block_size, int level);
  const char* look_further();

  Budget& budget_;
  const Stage stage_;

  alignas(64) RingWriter writer_{};
  Block* last_;
  std::uint64_t blocks_asked_for_ = 0;
  bool rationed_ = false;  // memory is short, so each record's level is checked

  alignas(64) Block* first_;
  const char* read_;
  const char* readable_;
};

}  // namespace hybridlog::core
