#include "core/sink/backlog.h"

#include <algorithm>
#include <cerrno>

namespace hybridlog::core {

// What a working target's batches need is free. A stalled one's is charged to the budget, a
// quarter over for what compact() has yet to reclaim, and may not starve the other handlers.
bool Backlog::find_room(int level) {
  if (stalled_since_ == kNever) return true;
  const std::size_t bytes = size() + ((line_count() - first_line_) * sizeof(Line));
  const std::size_t needed = bytes + (bytes / 4);
  if (needed > budget_.cap() / 16 * (level < 30 ? 4 : 5)) return false;
  if (needed <= charged_) return true;
  const std::size_t more = needed - charged_ + Budget::kPage;
  if (!budget_.charge(more, level, Stage::Backlog)) return false;
  charged_ += more;
  return true;
}

void Backlog::lose(Serial serial, int cause) {
  counters_.lose(serial);
  ++lost_;
  ++ever_lost_;
  cause_ = cause;
  wrote_since_loss_ = false;
}

bool Backlog::admit(std::size_t start, int level, Serial serial) {
  const bool no_memory = text_.failed() || !lines_.reserve(sizeof(Line));
  // Whoever adds a line that is not native waits for the reader, so those cannot pile up.
  if (no_memory || ((serial != 0 || !has_reader_) && !find_room(level))) {
    text_.clear();  // for its flag
    text_.resize(start);
    lose(serial, no_memory ? ENOMEM : EAGAIN);
    return false;
  }
  return true;
}

bool Backlog::hold(std::size_t start, int level, Serial serial, std::uint64_t behind) {
  const std::string_view line = text_.view(start);
  if (text_.failed() || !held_.push({behind, serial, line.size(), level}, line)) return false;
  text_.resize(start);
  return true;
}

bool Backlog::release_one(std::uint64_t handled) {
  return held_.pop(handled, [this](const HeldLines::Line& line, std::string_view text) {
    const std::size_t start = text_.size();
    text_.append(text);
    commit(start, line.level, line.serial);
  });
}

int Backlog::write_some(Target& target) {
  std::size_t last = first_line_;
  std::size_t room = 0;
  if (const int error = target.prepare(lines()[last].end - written_, room)) return error;
  std::size_t count = 0;
  if (torn_) {
    const int error = target.write("\n", count);
    torn_ = error != 0;
    return error;
  }
  const auto fits = [&](const Line& line) { return line.end - written_ <= room; };
  last = static_cast<std::size_t>(
      std::partition_point(lines() + last + 1, lines() + line_count(), fits) - lines() - 1);
  if (const int error =
          target.write({text_.data() + written_, lines()[last].end - written_}, count)) {
    return error;
  }
  written_ += count;
  in_line_ = !empty();
  if (empty()) {
    first_line_ = line_count();
    native_lines_ = 0;
  }
  for (; first_line_ <= last && lines()[first_line_].end <= written_; ++first_line_) {
    native_lines_ -= lines()[first_line_].serial != 0 ? 1 : 0;
    in_line_ = lines()[first_line_].end != written_;
  }
  stalled_since_ = kNever;
  wrote_since_loss_ = true;
  return 0;
}

int Backlog::write_to(Target& target) {
  int error = 0;
  while (!empty() && error == 0) error = write_some(target);
  if (error != 0 && stalled_since_ == kNever) stalled_since_ = monotonic_now();
  has_reader_ = target.may_have_reader();
  compact();
  next_batch_at_ = text_.size() + (has_reader_ ? kBatch : kFileBatch);
  return error;
}

void Backlog::drop(int cause) {
  for (; first_line_ < line_count(); ++first_line_) lose(lines()[first_line_].serial, cause);
  torn_ = torn_ || in_line_;
  in_line_ = false;
  written_ = text_.size();
  native_lines_ = 0;
  stalled_since_ = kNever;
  compact();
  next_batch_at_ = kBatch;
}

void Backlog::compact() {
  if (!empty() && written_ < size() / 4) return;
  const bool was_large = text_.size() > 2 * kFileBatch;
  text_.erase(0, written_);
  erased_ += written_;
  lines_.erase(0, first_line_ * sizeof(Line));
  for (std::size_t i = 0; i < line_count(); ++i) lines()[i].end -= written_;
  written_ = first_line_ = 0;
  if (!empty()) return;
  if (was_large) release_memory();
  if (charged_ != 0) budget_.refund(charged_, Stage::Backlog);
  charged_ = 0;
}

void Backlog::release_memory() {
  if (!text_.empty()) return;
  text_.release();
  lines_.release();
}

}  // namespace hybridlog::core
