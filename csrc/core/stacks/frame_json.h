// Writes Python's frames as docs/run-files.md has them. Safe in a signal handler.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/text.h"
#include "core/format/numbers.h"
#include "core/stacks/python_stacks.h"

namespace hybridlog::core {

class FrameJson : public PythonStackVisitor {
 public:
  char* room_for(std::size_t size) final { return room_.reserve(size) ? room_.data() : nullptr; }

 protected:
  void append_frame(Buffer& out, PythonText file, int line, PythonText function) {
    out.append('[');
    append_text(out, file);
    out.append(',');
    if (line > 0) {
      append_decimal(out, line);
    } else {
      out.append("null");
    }
    out.append(',');
    append_text(out, function);
    out.append(']');
  }

  void append_text(Buffer& out, PythonText text) { append_json_string(out, utf8_of(text)); }

  // It lasts until the next call.
  std::string_view utf8_of(PythonText text) {
    std::array<char, 4096> raw;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const std::size_t wanted = std::min(text.length, raw.size() / text.width) * text.width;
    const std::size_t size = peek_some(text.characters, raw.data(), wanted);
    utf8_.clear();
    for (std::size_t at = 0; at + text.width <= size; at += text.width) {
      std::uint32_t code_point = 0;
      std::memcpy(&code_point, &raw[at], text.width);
      append_code_point(utf8_, code_point);
    }
    return utf8_.view();
  }

 private:
  Buffer room_;
  Buffer utf8_;
};

}  // namespace hybridlog::core
