#include "core/evidence/status_file.h"

namespace hybridlog::core {
namespace {

// Whoever holds the lock may be waiting for a disk.
Nanoseconds soon() { return monotonic_now() + (100 * kMillisecond); }

}  // namespace

void StatusFile::use(const std::string& path) {
  const TimedGuard guard(lock_, soon());
  if (!guard || path == path_) return;
  file_.close();
  if (exists_) unlink(path_.c_str());
  exists_ = false;
  size_ = 0;
  for (Buffer& line : lines_) line.release();
  path_ = path;
}

// A failure is not reported here: the rank's other files are beside this one, and report it.
void StatusFile::set(Part part, std::string_view line) {
  const TimedGuard guard(lock_, soon());
  Buffer& kept = lines_[static_cast<std::size_t>(part)];
  if (!guard || path_.empty() || kept.view() == line) return;
  kept.clear();
  kept.append(line);
  all_.clear();
  for (const Buffer& each : lines_) all_.append(each.view());
  const int descriptor = file_.get_or_open(path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW);
  if (descriptor < 0) return;
  exists_ = true;
  const auto size = static_cast<ssize_t>(all_.size());
  if (pwrite(descriptor, all_.data(), all_.size(), 0) != size) return;
  if (all_.size() >= size_ || ftruncate(descriptor, size) == 0) size_ = all_.size();
}

}  // namespace hybridlog::core
