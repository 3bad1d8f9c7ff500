#include "core/sink/target.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <tuple>
#include <utility>

#include "core/sink/bypass.h"

namespace hybridlog::core {
namespace {

// How long what fstat() has said of stdout or stderr is trusted, as far as cheaper calls cannot
// check it. The first few writes in that time look for themselves.
constexpr Nanoseconds kTrusted = kSecond / 2;
constexpr int kCarefulWrites = 16;

// Fills in which file it is, its kind and its links. That is quicker than all of fstat(), which on
// NFS also sends the file's pending writes to the server. An empty path is for the descriptor.
bool identify(int descriptor, const char* path, struct stat& status) {
  struct statx found{};
  if (statx(descriptor, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
            STATX_TYPE | STATX_INO | STATX_NLINK, &found) != 0) {
    // An old sandbox forbids the call.
    return errno == EPERM && fstatat(descriptor, path, &status, AT_EMPTY_PATH) == 0;
  }
  status.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor);
  status.st_ino = found.stx_ino;
  status.st_mode = found.stx_mode;
  status.st_nlink = found.stx_nlink;
  return true;
}

// O_NONBLOCK on the descriptor itself would reach everyone who shares it, the shell included.
int open_again_without_blocking(int descriptor) {
  unsigned terminal = 0;
  if (ioctl(descriptor, TIOCGPTN, &terminal) == 0) return -1;  // that would make a new terminal
  std::array<char, 32> path{"/proc/self/fd/"};
  std::to_chars(path.data() + 14, path.data() + path.size() - 1, descriptor);
  return open(path.data(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

}  // namespace

void Target::use_stream(int descriptor) {
  close();
  const bool is_standard = descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO;
  looks_ = 0;
  console_ = is_standard ? descriptor : -1;
  own_.set(is_standard ? -1 : descriptor);
}

void Target::borrow_stream(int descriptor) {
  is_borrowed_ = true;
  use_stream(descriptor);
}

void Target::use_real_stderr() {
  use_stream(STDERR_FILENO);
  needs_real_stderr_ = true;
}

void Target::use_file(int descriptor, std::string path, std::uint64_t max_bytes, int backups,
                      int first_flags) {
  close();
  adopt_file(descriptor);
  reopens_ = descriptor < 0 || S_ISREG(own_.file().st_mode);
  first_flags_ = first_flags;
  path_ = std::move(path);
  max_bytes_ = reopens_ && backups > 0 ? max_bytes : 0;
  backups_.clear();
  for (int i = 1; i <= backups && max_bytes_ != 0; ++i) {
    backups_.push_back(path_ + "." + std::to_string(i));
  }
}

void Target::set_size_cap(std::uint64_t total, bool is_json) {
  cap_ = reopens_ && total != 0 ? std::make_unique<SizeCap>(path_, total, is_json) : nullptr;
  max_bytes_ = cap_ != nullptr ? cap_->file_size() : 0;
  backups_.clear();
  if (cap_ != nullptr) backups_.push_back(cap_->backup());
}

void Target::use_history(std::string path, std::uint64_t capacity) {
  close();
  path_ = std::move(path);
  reopens_ = true;
  history_ = std::make_unique<history::Appender>(capacity);
  open_file();  // now, since a crash may come when no descriptor is to be had
}

std::uint64_t Target::reset_history_after_fork() {
  // The old one may be half-way through a change.
  const std::uint64_t capacity = history_.release()->capacity();
  history_ = std::make_unique<history::Appender>(capacity);
  return capacity;
}

void Target::adopt_file(int descriptor) {
  own_.set(descriptor);
  looks_ = 0;
}

std::string_view Target::name() const {
  if (!path_.empty()) return path_;
  if (is_console()) return is_stderr() ? "stderr" : "stdout";
  return "a handler's stream";
}

// The old file is kept if no new one can be had.
int Target::open_file() {
  const int access = history_ != nullptr ? O_RDWR : O_WRONLY | O_APPEND | first_flags_;
  const int opened =
      open(path_.c_str(), access | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
  const int descriptor = opened < 0 || opened > STDERR_FILENO ? opened : duplicate(opened);
  const int error = descriptor < 0 ? errno : 0;
  if (descriptor != opened) ::close(opened);
  if (error != 0) return error;
  // A stale number may have come back for the same file.
  if (own_.get() != descriptor) close();
  const struct stat before = own_.file();
  adopt_file(descriptor);
  first_flags_ = 0;
  if (history_ != nullptr) {
    history_->use_another_file();
  } else if (!S_ISREG(own_.file().st_mode)) {  // a pipe, say, which is never to be rotated
    reopens_ = false;
    max_bytes_ = 0;
  } else if (!header_.empty() && (own_.file().st_size == 0 || !is_same_file(before, own_.file())) &&
             (cap_ == nullptr || !cap_->has_rotated())) {
    // If it fails, so does the line that follows, which is reported.
    std::ignore = ::write(descriptor, header_.data(), header_.size());
  }
  return 0;
}

// As logrotate does it, which may go on to compress the file and delete it. Looking a name up can
// be slow on a network, so it gets half a percent of the time.
bool Target::has_been_renamed() {
  if (!holds_file_open() || read_clock(CLOCK_MONOTONIC_COARSE) < next_name_check_) return false;
  const Nanoseconds start = monotonic_now();
  struct stat named{};
  const bool is_renamed = identify(AT_FDCWD, path_.c_str(), named)
                              ? S_ISREG(named.st_mode) && !is_same_file(named, own_.file())
                              : errno == ENOENT;
  // The quicker of two, since the thread may have lost its processor in one.
  const Nanoseconds took = monotonic_now() - start;
  const Nanoseconds usual = std::min(took, std::exchange(last_name_check_took_, took));
  next_name_check_ = start + std::clamp(200 * usual, 10 * kMillisecond, kSecond / 2);
  return is_renamed;
}

bool Target::is_as_it_was() {
  if (!is_console()) {
    // Before each write, since what goes to a deleted file is lost with no error.
    struct stat status{};
    return reopens_ && looks_ != 0 && outlet_ == own_.unchecked() &&
           identify(outlet_, "", status) && is_same_file(status, own_.file()) &&
           status.st_nlink != 0;
  }
  if (const Nanoseconds now = read_clock(CLOCK_MONOTONIC_COARSE);
      now - trusted_since_ >= kTrusted) {
    trusted_since_ = now;
    looks_ = 0;
  }
  if (looks_ < kCarefulWrites) return false;
  // The program may have put something else in its place. What matters is whether that can block.
  if (needs_real_stderr_ || outlet_ != console_ || has_bypasses()) return false;
  const bool can_seek = lseek(outlet_, 0, SEEK_CUR) >= 0;
  return can_seek == can_seek_ && (can_seek || errno == ESPIPE);
}

int Target::look_at_outlet() {
  const int looks_before = std::exchange(looks_, 0);
  struct stat status{};
  if (is_console()) {
    if (fstat(console_, &status) != 0 || (needs_real_stderr_ && !has_stderr())) return EBADF;
    outlet_ = console_;
  } else {
    outlet_ = own_.get(status);
    if (!path_.empty() && (outlet_ < 0 || (reopens_ && status.st_nlink == 0))) {
      close();
      if (const int error = open_file()) return error;
      outlet_ = own_.get(status);
    }
  }
  outlet_ = outlet_ < 0 ? -1 : take_bypass(outlet_, status);
  if (outlet_ < 0) return EBADF;
  kind_ = status.st_mode;
  is_terminal_ = S_ISCHR(kind_) && isatty(outlet_) != 0;
  can_seek_ = S_ISREG(kind_) || (S_ISCHR(kind_) && lseek(outlet_, 0, SEEK_CUR) >= 0);
  looks_ = std::min(looks_before + 1, kCarefulWrites);
  return 0;
}

int Target::prepare(std::size_t size, std::size_t& room) {
  if (has_been_renamed()) open_file();
  if (const int error = is_as_it_was() ? 0 : look_at_outlet()) return error;
  if (history_ != nullptr) {
    room = history_->room();
    struct stat named{};
    return lock_named_file(named);
  }
  if (max_bytes_ != 0) return prepare_to_rotate(size, room);
  room = S_ISREG(kind_) ? std::size_t{1} << 20 : PIPE_BUF;  // what other writers cannot tear
  if (can_seek_) return 0;
  // Asking first also spares the process a SIGPIPE.
  pollfd wanted{outlet_, POLLOUT, 0};
  if (poll(&wanted, 1, 0) <= 0) return EAGAIN;
  return (wanted.revents & (POLLERR | POLLHUP)) != 0 ? EPIPE : 0;
}

// Another process may have put a new file under the name.
int Target::lock_named_file(struct stat& named) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    if (!set_file_lock(outlet_, F_WRLCK)) return EAGAIN;
    if (stat(path_.c_str(), &named) == 0 && is_same_file(named, own_.file())) return 0;
    close();
    if (const int error = open_file()) return error;
    outlet_ = own_.get();
  }
  return EAGAIN;
}

int Target::prepare_to_rotate(std::size_t size, std::size_t& room) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    struct stat named{};
    if (const int error = lock_named_file(named)) return error;
    // RotatingFileHandler's rule: a file stays below max_bytes, unless one line is longer.
    const auto used = static_cast<std::uint64_t>(named.st_size);
    room = used < max_bytes_ ? max_bytes_ - used - 1 : 0;
    if (cap_ != nullptr) {
      cap_->remove_backup_if_too_long();
      // So only a single line can be longer, and write() shortens that.
      room = std::min(room, cap_->longest_line());
      size = std::min(size, cap_->longest_line());
    }
    if (used == 0 || size <= room || (cap_ != nullptr && !cap_->remove_backup())) return 0;
    for (std::size_t i = backups_.size() - 1; i > 0; --i) {
      rename(backups_[i - 1].c_str(), backups_[i].c_str());
    }
    // If it cannot be rotated, a file that is too long is better than lost lines.
    if (rename(path_.c_str(), backups_[0].c_str()) != 0) return 0;
  }
  set_file_lock(outlet_, F_UNLCK);
  return EAGAIN;
}

long Target::write_without_waiting(std::string_view bytes) const {
  if (S_ISSOCK(kind_)) {
    return send(outlet_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  if (!S_ISFIFO(kind_) && !is_terminal_) {
    return ::write(outlet_, bytes.data(), bytes.size());
  }
  const iovec piece{const_cast<char*>(bytes.data()), bytes.size()};
  long result = pwritev2(outlet_, &piece, 1, -1, RWF_NOWAIT);
  if (result >= 0 || errno == EAGAIN || errno == EPIPE) return result;
  const int own = open_again_without_blocking(outlet_);
  // What poll() promised room for, if there is no other way.
  if (own < 0) return ::write(outlet_, bytes.data(), std::min<std::size_t>(bytes.size(), PIPE_BUF));
  result = ::write(own, bytes.data(), bytes.size());
  const int error = errno;
  ::close(own);
  errno = error;
  return result;
}

int Target::write_shortened(std::string_view line, std::size_t& written) {
  Buffer spare;
  const std::string_view shorter = cap_->fitted(line, spare);
  const long result = shorter.empty() ? -1 : write_without_waiting(shorter);
  const int error = result < 0 ? errno : ENOSPC;
  set_file_lock(outlet_, F_UNLCK);
  written = result == static_cast<long>(shorter.size()) ? line.size() : 0;
  return written != 0 ? 0 : error;
}

int Target::write(std::string_view bytes, std::size_t& written) {
  if (cap_ != nullptr && bytes.size() > cap_->longest_line())
    return write_shortened(bytes, written);
  if (history_ != nullptr) {
    const int error = history_->append(outlet_, bytes);
    set_file_lock(outlet_, F_UNLCK);
    written = error == 0 ? bytes.size() : 0;
    return error == EINTR ? EAGAIN : error;
  }
  const long result = write_without_waiting(bytes);
  int error = result == 0 || errno == EINTR ? EAGAIN : errno;
  if (result < 0 && error == ENOTSOCK) {  // the descriptor is no longer a socket
    looks_ = 0;
    error = EAGAIN;
  }
  if (max_bytes_ != 0) set_file_lock(outlet_, F_UNLCK);
  written = result > 0 ? static_cast<std::size_t>(result) : 0;
  return result > 0 ? 0 : error;
}

}  // namespace hybridlog::core
