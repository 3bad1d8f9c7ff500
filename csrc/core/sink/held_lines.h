// If a record has to pass through Python before a sink can write it (because of a filter, say), the
// sink's later lines wait here, so that the file stays in order.
#pragma once

#include <cstring>
#include <optional>
#include <string_view>

#include "core/ring/counters.h"
#include "core/ring/ring.h"

namespace hybridlog::core {

// Under the consumer's lock.
class HeldLines {
 public:
  struct Line {
    std::uint64_t behind;  // the entry of Python's queue that comes first
    Serial serial;
    std::size_t size;
    int level;
  };

  explicit HeldLines(Budget& budget) : budget_(budget) {}

  bool empty() const { return count_ == 0; }
  std::uint64_t count() const { return count_; }

  // False if there is no room. A quarter of the cap is all they get, since the queue needs it too.
  bool push(const Line& line, std::string_view text) {
    const std::size_t size = sizeof(Line) + line.size;
    if (bytes_ + size > budget_.cap() / 4) return false;
    if (!ring_) {
      Block* first = budget_.take_block(Budget::kPage, line.level, Stage::Backlog);
      if (first == nullptr) return false;
      ring_.emplace(budget_, Stage::Backlog, first);
    }
    char* out = ring_->reserve(size, line.level);
    if (out == nullptr) return false;
    std::memcpy(out, &line, sizeof(Line));
    text.copy(out + sizeof(Line), line.size);
    ring_->publish(size);
    bytes_ += size;
    ++count_;
    return true;
  }

  // Hands the oldest line to `take(line, text)`, if Python has come as far as that waits for.
  template <class Take>
  bool pop(std::uint64_t handled, const Take& take) {
    if (empty()) return false;
    const char* bytes = ring_->peek();
    Line line{};
    std::memcpy(&line, bytes, sizeof(Line));
    if (line.behind > handled) return false;
    take(line, std::string_view(bytes + sizeof(Line), line.size));
    ring_->pop(sizeof(Line) + line.size);
    bytes_ -= sizeof(Line) + line.size;
    if (--count_ == 0) ring_.reset();
    return true;
  }

 private:
  Budget& budget_;
  std::optional<Ring> ring_;
  std::size_t bytes_ = 0;
  std::uint64_t count_ = 0;
};

}  // namespace hybridlog::core
