#include "core/sink/size_cap.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "core/sink/kept_lines.h"
#include "core/sink/short_line.h"

namespace hybridlog::core {
namespace {

constexpr std::size_t kChunk = std::size_t{256} << 10;
constexpr std::uint64_t kLongestLine = std::uint64_t{4} << 20;  // the readers take twice that

class OpenFile {
 public:
  OpenFile(const std::string& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  const int number_;
};

// Calls visit(line) for each whole line until that returns false. False if the file cannot be read.
template <class Visit>
bool for_each_line(int file, const Visit& visit) {
  Buffer text;
  for (off_t offset = 0; file >= 0;) {
    const ssize_t count = text.reserve(kChunk) ? pread(file, text.end(), kChunk, offset) : -1;
    if (count <= 0) return count == 0;
    offset += count;
    std::size_t begin = 0;
    std::size_t end = text.size();
    text.resize(end + static_cast<std::size_t>(count));
    while ((end = text.view().find('\n', end)) != std::string_view::npos) {
      ++end;
      if (!visit(text.view().substr(begin, end - begin))) return true;
      begin = end;
    }
    text.erase(0, begin);
  }
  return true;
}

bool begin_alike(int one, int other) {
  std::array<std::array<char, 256>, 2> starts{};  // they reach beyond the time and the pid
  return pread(one, starts[0].data(), starts[0].size(), 0) > 0 &&
         pread(other, starts[1].data(), starts[1].size(), 0) > 0 && starts[0] == starts[1];
}

bool write_whole(int file, std::string_view bytes) {
  return !bytes.empty() &&
         write(file, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
}

}  // namespace

SizeCap::SizeCap(const std::string& path, std::uint64_t total, bool is_json)
    : total_(total), is_json_(is_json), backup_(path + ".1") {
  const std::size_t extension = path.find(".jsonl", path.rfind('/') + 1);
  const std::string stem = path.substr(0, extension);
  kept_ = stem + ".kept.jsonl";
  next_kept_ = stem + ".kept.tmp";
}

std::size_t SizeCap::longest_line() const { return std::min(total_ / 32, kLongestLine); }

std::string_view SizeCap::fitted(std::string_view line, Buffer& spare) const {
  if (line.size() <= longest_line()) return line;
  (is_json_ ? shorten_json_line : shorten_text_line)(spare, line, longest_line());
  return spare.failed() ? "" : spare.view();
}

// In this order, since the one becomes the other.
bool SizeCap::has_rotated() const {
  return access(backup_.c_str(), F_OK) == 0 || access(kept_.c_str(), F_OK) == 0;
}

bool SizeCap::remove_backup() {
  is_backup_checked_ = false;
  if (!is_json_) return unlink(backup_.c_str()) == 0 || errno == ENOENT;
  if (monotonic_now() < next_try_) return false;
  const OpenFile backup(backup_, O_RDONLY);
  if (backup.number() < 0 ? errno == ENOENT : keep_lines_of(backup.number())) return true;
  unlink(next_kept_.c_str());
  next_try_ = monotonic_now() + kSecond;
  return false;
}

void SizeCap::remove_backup_if_too_long() {
  if (is_backup_checked_) return;
  struct stat status{};
  is_backup_checked_ = stat(backup_.c_str(), &status) != 0 ||
                       static_cast<std::uint64_t>(status.st_size) <= file_size() || remove_backup();
}

// SIGKILL may come at any point. The new file replaces the backup and then the kept lines. Between
// the two it begins as those do, which tells the readers and the next writer to take only one.
bool SizeCap::keep_lines_of(int backup) {
  const OpenFile kept(kept_, O_RDONLY);
  if (kept.number() < 0 && errno != ENOENT) return false;
  const int older = begin_alike(kept.number(), backup) ? -1 : kept.number();
  Buffer spare;
  const auto for_each = [&](const auto& visit) {
    std::uint64_t number = 0;
    const auto numbered = [&](std::string_view line) { return visit(line, number++); };
    return for_each_line(older, numbered) && for_each_line(backup, numbered);
  };

  KeptLines lines;
  const auto add = [&](std::string_view line, std::uint64_t number) {
    lines.add(fitted(line, spare), number);
    return true;
  };
  if (!for_each(add) || lines.failed()) return false;
  KeptLines::Lines chosen = lines.choose(total_ / 8);

  {
    const OpenFile next(next_kept_, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    bool is_whole = next.number() >= 0;
    const auto copy = [&](std::string_view line, std::uint64_t number) {
      if (is_whole && chosen.size() != 0 && chosen.first->position == number) {
        is_whole = write_whole(next.number(), fitted(line, spare));
        ++chosen.first;
      }
      return is_whole && chosen.size() != 0;
    };
    if (!for_each(copy) || !is_whole) return false;
  }
  return rename(next_kept_.c_str(), backup_.c_str()) == 0 &&
         rename(backup_.c_str(), kept_.c_str()) == 0;
}

}  // namespace hybridlog::core
