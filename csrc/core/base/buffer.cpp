#include "core/base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace hybridlog::core {

void* map_pages(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

bool Buffer::grow(std::size_t count) {
  const std::size_t capacity = std::max({size_ + count, 2 * capacity_, std::size_t{4096}});
  auto* data = static_cast<char*>(map_pages(capacity));
  if (data == nullptr) {
    failed_ = true;
    return false;
  }
  // In pieces, so that a large buffer is never in memory twice.
  constexpr std::size_t kPiece = std::size_t{1} << 20;
  for (std::size_t at = 0; at < size_; at += kPiece) {
    std::memcpy(data + at, data_ + at, std::min(kPiece, size_ - at));
    if (size_ - at > kPiece) madvise(data_ + at, kPiece, MADV_DONTNEED);
  }
  if (data_ != nullptr) munmap(data_, capacity_);
  data_ = data;
  capacity_ = capacity;
  return true;
}

void Buffer::insert(std::size_t at, std::string_view text, std::size_t times) {
  const std::size_t count = text.size() * times;
  if (count == 0 || !reserve(count)) return;
  std::memmove(data_ + at + count, data_ + at, size_ - at);
  if (text.size() == 1) {
    std::memset(data_ + at, text[0], count);
  } else {
    for (std::size_t i = 0; i < count; i += text.size()) text.copy(data_ + at + i, text.size());
  }
  size_ += count;
}

void Buffer::erase(std::size_t at, std::size_t count) {
  if (count == 0) return;
  std::memmove(data_ + at, data_ + at + count, size_ - at - count);
  size_ -= count;
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  std::swap(failed_, other.failed_);
}

void Buffer::release() {
  if (data_ != nullptr) munmap(data_, capacity_);
  data_ = nullptr;
  capacity_ = 0;
  clear();
}

}  // namespace hybridlog::core
