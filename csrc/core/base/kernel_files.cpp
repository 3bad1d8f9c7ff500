#include "core/base/kernel_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace hybridlog::core {
namespace {

std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view part = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace

std::string_view read_file(int descriptor, Buffer& text) {
  constexpr std::size_t kPiece = 16384;
  text.clear();
  while (descriptor >= 0 && text.reserve(kPiece)) {
    const ssize_t count = pread(descriptor, text.end(), kPiece, static_cast<off_t>(text.size()));
    if (count <= 0) break;
    text.resize(text.size() + static_cast<std::size_t>(count));
  }
  return text.view();
}

std::string_view read_file(const char* path, Buffer& text) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  read_file(descriptor, text);
  if (descriptor >= 0) close(descriptor);
  return text.view();
}

std::array<char, 64> thread_file(int thread, std::string_view name) {
  constexpr std::string_view kFolder = "/proc/self/task/";
  std::array<char, 64> path{};
  char* const id = path.data() + kFolder.copy(path.data(), kFolder.size());
  name.copy(std::to_chars(id, id + 16, thread).ptr, 16);
  return path;
}

std::string_view read_thread_file(int thread, std::string_view name, Buffer& text) {
  return read_file(thread_file(thread, name).data(), text);
}

std::string_view take_line(std::string_view& text) { return take_until(text, "\n"); }

std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return take_until(text, " \t\n");
}

std::optional<std::uint64_t> to_number(std::string_view word, int base) {
  if (word.substr(0, 2) == "0x") word.remove_prefix(2);
  std::uint64_t number = 0;
  const auto result = std::from_chars(word.data(), word.data() + word.size(), number, base);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

std::optional<std::uint64_t> number_after(std::string_view label, std::string_view text, int base) {
  while (!text.empty()) {
    std::string_view line = take_line(text);
    if (take_word(line) == label) return to_number(take_word(line), base);
  }
  return std::nullopt;
}

}  // namespace hybridlog::core
