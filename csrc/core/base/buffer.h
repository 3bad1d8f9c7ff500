#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

namespace hybridlog::core {

// A growing run of bytes that never calls malloc, so that records can still be formatted while a
// crashed thread holds the allocator's lock. If the kernel has no memory, appends do nothing and
// failed() says so.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  char* data() const { return data_; }
  char* end() const { return data_ + size_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool failed() const { return failed_; }
  std::string_view view(std::size_t from = 0) const { return {data_ + from, size_ - from}; }

  // Makes `count` bytes writable at end(); resize() or set_end() then takes them in.
  bool reserve(std::size_t count) { return count <= capacity_ - size_ || grow(count); }
  void resize(std::size_t size) { size_ = size; }
  void set_end(const char* end) { size_ = static_cast<std::size_t>(end - data_); }
  void clear() {
    size_ = 0;
    failed_ = false;
  }

  __attribute__((always_inline)) void append(std::string_view text) {
    if (text.empty() || !reserve(text.size())) return;
    char* const to = end();
    size_ += text.size();
    std::memcpy(to, text.data(), text.size());
  }
  void append(char c) {
    if (reserve(1)) data_[size_++] = c;
  }
  template <class T>
  void append_object(const T& object) {
    append({reinterpret_cast<const char*>(&object), sizeof(T)});
  }

  void insert(std::size_t at, std::string_view text, std::size_t times = 1);
  void erase(std::size_t at, std::size_t count);
  void swap(Buffer& other) noexcept;

  // Gives the memory back, and with it the content.
  void release();

 private:
  __attribute__((cold)) bool grow(std::size_t count);

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  bool failed_ = false;
};

// Quicker than a call of memcpy() for short text. It may read and write up to kCopyBlock bytes past
// the end, which it returns.
constexpr std::size_t kCopyBlock = 32;
inline char* copy_in_blocks(char* to, std::string_view text) {
  std::memcpy(to, text.data(), kCopyBlock);
  for (std::size_t at = kCopyBlock; at < text.size(); at += kCopyBlock)
    std::memcpy(to + at, text.data() + at, kCopyBlock);
  return to + text.size();
}

// Anonymous pages, or null.
void* map_pages(std::size_t size);

}  // namespace hybridlog::core
