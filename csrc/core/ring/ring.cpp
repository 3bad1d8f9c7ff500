#include "core/ring/ring.h"

#include <algorithm>
#include <climits>
#include <functional>

namespace hybridlog::core {

Ring::Ring(Budget& budget, Stage stage, Block* first)
    : budget_(budget),
      stage_(stage),
      writer_{{first->data(), first->data(), 0}, first->data()},
      last_(first),
      first_(first),
      read_(first->data()),
      readable_(read_) {}

Ring::~Ring() {
  while (first_ != nullptr) {
    Block* next = first_->next.load(std::memory_order_acquire);
    budget_.give_back(first_, stage_);
    first_ = next;
  }
}

std::size_t Ring::next_block_size() {
  const bool logs_a_lot = stage_ == Stage::Ring && ++blocks_asked_for_ > 4;
  return logs_a_lot && budget_.can_spare_long_blocks() ? budget_.long_block_size()
                                                       : budget_.block_size();
}

bool Ring::link(std::size_t block_size, int level) {
  Block* block = budget_.take_block(block_size, level, stage_);
  if (block == nullptr) return false;
  last_->end = head();
  last_->next.store(block, std::memory_order_release);               // 2 in ring.h
  __atomic_store_n(&writer_.head, block->data(), __ATOMIC_RELEASE);  // 3
  writer_.last_record = writer_.limit = block->data();
  last_ = block;
  rationed_ = !budget_.has_room(0, 0, stage_);
  return true;
}

char* Ring::reserve(std::size_t size, int level) {
  if (size > static_cast<std::size_t>(last_->limit() - head())) {
    const std::size_t pages = (sizeof(Block) + size + Budget::kPage - 1) / Budget::kPage;
    if (!link(std::max(pages * Budget::kPage, next_block_size()), level)) return nullptr;
  } else if (rationed_) {
    // This block came out of the share of higher levels, and a flood must not use it up.
    rationed_ = !budget_.has_room(0, 0, stage_);
    if (rationed_ && level < 30) return nullptr;
  }
  writer_.limit = rationed_ ? head() + size : last_->limit();
  return head();
}

void Ring::publish(std::size_t size) {
  __atomic_store_n(&writer_.head, head() + size, __ATOMIC_RELEASE);  // 1
}

void Ring::leave_huge_block() {
  if (in_huge_block()) link(Budget::kPage, INT_MAX);
}

bool Ring::is_near_end(std::size_t size) const {
  // If the writer links a block meanwhile, this is a distance between two blocks: huge, as a rule.
  const auto up_to_head = [this](const char* from) {
    return reinterpret_cast<std::uintptr_t>(head()) - reinterpret_cast<std::uintptr_t>(from);
  };
  Block* next = first_->next.load(std::memory_order_acquire);  // 2
  if (next == nullptr) return up_to_head(read_ + size) <= Budget::kPage;
  const auto in_this_block = static_cast<std::size_t>(first_->end - read_) - size;
  return next->next.load(std::memory_order_relaxed) == nullptr &&
         in_this_block + up_to_head(next->data()) <= Budget::kPage;
}

const char* Ring::look_further() {
  while (true) {
    const char* head = __atomic_load_n(&writer_.head, __ATOMIC_ACQUIRE);  // 1
    Block* next = first_->next.load(std::memory_order_acquire);           // 2
    if (next == nullptr) {
      const std::less<const char*> before;
      if (!before(read_, head) || before(first_->limit(), head)) return nullptr;  // 3
      readable_ = head;
      return read_;
    }
    readable_ = first_->end;
    if (read_ != readable_) return read_;
    budget_.give_back(first_, stage_);
    first_ = next;
    read_ = readable_ = next->data();
  }
}

}  // namespace hybridlog::core
