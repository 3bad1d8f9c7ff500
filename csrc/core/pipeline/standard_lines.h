// The lines of one record for `logging`'s own StreamHandler and FileHandler, as the core has laid
// them out. They travel with the record in Python's queue. As a rule a thread with the GIL writes
// them to the handler's stream, under its lock. The core writes them only if none comes.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/base/buffer.h"
#include "core/registry/settings.h"

namespace hybridlog::core {

// A view of them, in the order of the handlers.
class StandardLines {
 public:
  struct Line {
    SinkId sink;
    std::string_view text;
  };

  StandardLines() = default;
  explicit StandardLines(std::string_view encoded) : rest_(encoded) {}

  bool empty() const { return rest_.empty(); }
  Line front() const {
    Header header{};
    std::memcpy(&header, rest_.data(), sizeof(header));
    return {header.sink, rest_.substr(sizeof(header), header.size)};
  }
  void pop() { rest_.remove_prefix(sizeof(Header) + front().text.size()); }
  bool has_one() const { return !empty() && rest_.size() == sizeof(Header) + front().text.size(); }

  // To encode a line, append its text between these two. The second may be called again after more.
  static std::size_t begin_line(Buffer& out, SinkId sink) {
    const std::size_t start = out.size();
    out.append_object(Header{sink, 0});
    return start;
  }
  static void end_line(Buffer& out, std::size_t start) {
    if (out.failed()) return;
    const auto size = static_cast<std::uint32_t>(out.size() - start - sizeof(Header));
    std::memcpy(out.data() + start + offsetof(Header, size), &size, sizeof(size));
  }

 private:
  struct Header {
    SinkId sink;
    std::uint32_t size;
  };

  std::string_view rest_;
};

}  // namespace hybridlog::core
