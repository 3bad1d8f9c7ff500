#include "core/evidence/status_file.h"

#include <algorithm>
#include <cerrno>

namespace hybridlog::core {
namespace {

// Whoever holds the lock may be waiting for a disk.
Nanoseconds soon() { return monotonic_now() + (100 * kMillisecond); }

}  // namespace

bool has_lost_name(const KnownDescriptor& file, const char* path) {
  struct stat named{};
  return stat(path, &named) == 0 ? !is_same_file(named, file.file()) : errno == ENOENT;
}

void StatusFile::use(const std::string& path) {
  const TimedGuard guard(lock_, soon());
  if (!guard || path == path_) return;
  constexpr std::array kLost{Part::LostEnd, Part::LostException, Part::LostSignal,
                             Part::LostCaught};
  close(std::all_of(kLost.begin(), kLost.end(), [&](Part part) { return line_of(part).empty(); }));
  for (Buffer& line : lines_) line.release();
  path_ = path;
  folder_ = path.substr(0, path.rfind('/') + 1);
  if (!path_.empty()) write();
}

void StatusFile::close(bool deletes) {
  const bool exists = file_.is_set();
  file_.close();
  if (exists && deletes) unlink(path_.c_str());
}

bool StatusFile::set(Part part, std::string_view line) {
  const TimedGuard guard(lock_, soon());
  Buffer& kept = line_of(part);
  if (!guard) return false;
  if (path_.empty() || kept.view() == line) return true;
  kept.clear();
  kept.append(line);
  write();  // the rank's other files are beside this one, and report a failure
  return true;
}

void StatusFile::remove() {
  if (const TimedGuard guard(lock_, soon()); guard) close(true);
}

StatusFile::Presence StatusFile::presence() {
  const TimedGuard guard(lock_, soon());
  if (!guard || path_.empty() || !has_lost_name(file_, path_.c_str())) return Presence::There;
  struct stat folder{};
  const bool is_new = stat(folder_.c_str(), &folder) == 0 && !is_same_file(folder, known_folder_);
  return is_new ? Presence::GoneAndFolderIsNew : Presence::Gone;
}

bool StatusFile::restore() {
  const TimedGuard guard(lock_, soon());
  if (!guard || path_.empty()) return false;
  close(false);
  return write();
}

bool StatusFile::write() {
  if (file_.get() < 0) {
    size_ = used_ = 0;
    stat(folder_.c_str(), &known_folder_);
  }
  const int descriptor = file_.get_or_open(path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW);
  if (descriptor < 0) return false;
  std::size_t size = 0;
  for (const Buffer& line : lines_) size += line.size();
  size = std::max(size, kReserve);
  if (const std::size_t room = write_in(descriptor, size); room < size) {
    size = used_ = room;
    write_in(descriptor, size);
  }
  // On NFS this also sends the bytes to the server, so that other hosts see them now.
  struct stat status{};
  file_.get(status);
  const bool is_longer = static_cast<std::size_t>(status.st_size) > size;
  size_ = !is_longer || ftruncate(descriptor, static_cast<off_t>(size)) == 0 ? size : 0;
  return true;
}

// Writes the lines that fit in `size` bytes. Returns how many the disk has room for.
std::size_t StatusFile::write_in(int descriptor, std::size_t size) {
  all_.clear();
  for (const Buffer& line : lines_) {
    if (all_.size() + line.size() <= size) all_.append(line.view());
  }
  const std::size_t used = all_.size();
  if (used < size) {
    all_.resize(std::max<std::size_t>(used, 1) - 1);  // the last line's end goes after the spaces
    all_.insert(all_.size(), " ", size - all_.size() - 1);
    all_.append('\n');
  }
  const std::size_t changed = size == size_ ? std::min(size, std::max(used, used_)) : size;
  used_ = used;
  if (all_.failed()) return size_;
  const ssize_t count = std::max<ssize_t>(pwrite(descriptor, all_.data(), changed, 0), 0);
  const auto written = static_cast<std::size_t>(count);
  return written == changed ? size : std::max(written, size_);
}

}  // namespace hybridlog::core
