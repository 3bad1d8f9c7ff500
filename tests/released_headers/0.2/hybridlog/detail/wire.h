// The few forms in which values enter a ring. Each knows its size() and how to put() itself.
#ifndef HYBRIDLOG_DETAIL_WIRE_H_
#define HYBRIDLOG_DETAIL_WIRE_H_

#include <hybridlog/detail/abi.h>
#include <hybridlog/detail/shapes.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

// Unnamed, here and in the other detail headers: extensions built against different releases share
// a process, and must not bind to each other's copies.
namespace hybridlog::detail {
namespace {

using abi::Shape;
using abi::Tag;

template <class T>
HYBRIDLOG_DETAIL_INLINE char* put_tagged(char* out, Tag tag, T value) noexcept {
  *out = static_cast<char>(tag);
  std::memcpy(out + 1, &value, sizeof(T));
  return out + 1 + sizeof(T);
}

template <Tag Kind, class T>
struct Scalar {
  T value;

  static constexpr std::size_t kSize = 1 + sizeof(T);
  HYBRIDLOG_DETAIL_INLINE std::size_t size() const noexcept { return kSize; }
  HYBRIDLOG_DETAIL_INLINE char* put(char* out) const noexcept {
    return put_tagged(out, Kind, value);
  }
};

constexpr std::size_t kCountSize = 1 + sizeof(std::uint32_t);

// One copy for all signatures, which keeps a file of log calls quick to compile.
[[maybe_unused]] __attribute__((noinline)) char* put_bytes(char* out, Tag tag, const char* data,
                                                           std::size_t length) noexcept {
  out = put_tagged(out, tag, static_cast<std::uint32_t>(length));
  if (length >= 16 && length <= 48) {  // most text; three pieces that overlap beat a call
    const std::size_t last = length - 16;
    std::memcpy(out, data, 16);
    std::memcpy(out + (last / 2), data + (last / 2), 16);
    std::memcpy(out + last, data + last, 16);
  } else if (length != 0) {
    std::memcpy(out, data, length);
  }
  return out + length;
}

template <Tag Kind>
struct Bytes {
  const char* data;
  std::size_t length;

  // A little past the limit is kept, so that the core sees the excess and marks the cut.
  HYBRIDLOG_DETAIL_INLINE Bytes(const char* text, std::size_t count) noexcept
      : data(text), length(count < abi::kMessageLimit + 8 ? count : abi::kMessageLimit + 8) {}

  HYBRIDLOG_DETAIL_INLINE std::size_t size() const noexcept { return kCountSize + length; }
  HYBRIDLOG_DETAIL_INLINE char* put(char* out) const noexcept {
    return put_bytes(out, Kind, data, length);
  }
};
using Text = Bytes<Tag::String>;

// Text that was made at the call.
struct OwnedText {
  std::string text;

  std::size_t size() const noexcept { return Text(text.data(), text.size()).size(); }
  char* put(char* out) const noexcept { return Text(text.data(), text.size()).put(out); }
};

// A whole value, already encoded.
struct Encoded {
  std::string bytes;

  std::size_t size() const noexcept { return bytes.size(); }
  char* put(char* out) const noexcept { return out + bytes.copy(out, bytes.size()); }
};

template <class Wire>
void append_wire(std::string& bytes, const Wire& wire) {
  const std::size_t at = bytes.size();
  bytes.resize(at + wire.size());
  wire.put(&bytes[at]);
}

// What comes before the values of a composite.
struct Opening {
  Shape shape;
  std::uint32_t count;

  static std::size_t size() noexcept { return 1 + kCountSize; }
  char* put(char* out) const noexcept {
    out = put_tagged(out, Tag::Composite, shape);
    std::memcpy(out, &count, sizeof(count));
    return out + sizeof(count);
  }
};

template <class Value>
struct Keyed {
  Bytes<Tag::Key> key;
  Value value;

  HYBRIDLOG_DETAIL_INLINE std::size_t size() const noexcept { return key.size() + value.size(); }
  HYBRIDLOG_DETAIL_INLINE char* put(char* out) const noexcept { return value.put(key.put(out)); }
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_WIRE_H_
