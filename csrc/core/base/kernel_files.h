// The small text files of /proc and /sys. All of this is safe in a signal handler.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/buffer.h"

namespace hybridlog::core {

// The whole file, in `text`; empty if it cannot be read.
std::string_view read_file(int descriptor, Buffer& text);
std::string_view read_file(const char* path, Buffer& text);
// `name` is as in "/status", and `thread` is the kernel's id of one of this process's.
std::array<char, 64> thread_file(int thread, std::string_view name);
std::string_view read_thread_file(int thread, std::string_view name, Buffer& text);

// These take their part off the front of `text`.
std::string_view take_line(std::string_view& text);
std::string_view take_word(std::string_view& text);

// The digits at the start, after any 0x.
std::optional<std::uint64_t> to_number(std::string_view word, int base = 10);
// In lines such as "MemTotal:  1024 kB".
std::optional<std::uint64_t> number_after(std::string_view label, std::string_view text,
                                          int base = 10);

}  // namespace hybridlog::core
