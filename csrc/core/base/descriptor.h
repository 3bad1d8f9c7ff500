// A program may close descriptors that it did not open, and the numbers then go to its own files.
// So ours are checked before each use. All of this is safe in a signal handler.
#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace hybridlog::core {

inline bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// Never one of the standard three, which may be closed. -1 if no descriptor is free.
inline int duplicate(int number) { return fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); }

// For what cannot be opened again: above the numbers that programs close or are given as a rule,
// and still within the reach of select().
inline int duplicate_high(int number) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const auto lowest = static_cast<int>(std::clamp<rlim_t>(files.rlim_cur / 4, 1, 256) * 3);
  const int high = fcntl(number, F_DUPFD_CLOEXEC, lowest);
  return high >= 0 ? high : duplicate(number);
}

// A real stderr is inherited or comes from dup2(), and so outlives an exec. If it was closed, the
// next file that Python opens takes the number, but not that trait.
inline bool has_stderr() { return fcntl(STDERR_FILENO, F_GETFD) == 0; }

// A record lock belongs to the process, so it keeps forked workers apart. False if another has it;
// a file system without locks counts as free.
inline bool set_file_lock(int number, short kind) {
  struct flock whole{};
  whole.l_type = kind;
  return fcntl(number, F_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES);
}

// One thread at a time may change it; any may call get().
class KnownDescriptor {
 public:
  // -1 for none. It closes nothing, here or when it is destroyed.
  void set(int number) {
    if (number >= 0) fstat(number, &file_);
    number_.store(number);
  }
  bool is_set() const { return number_.load() >= 0; }
  const struct stat& file() const { return file_; }
  int unchecked() const { return number_.load(); }

  // -1 unless the number still names the file that it did.
  int get(struct stat& status) const {
    const int number = number_.load();
    return number >= 0 && fstat(number, &status) == 0 && is_same_file(status, file_) ? number : -1;
  }
  int get() const {
    struct stat status{};
    return get(status);
  }

  // The same, but opens the file, high, if need be.
  int get_or_open(const char* path, int flags) {
    if (const int number = get(); number >= 0) return number;
    const int low = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
    set(low >= 0 ? duplicate_high(low) : -1);
    if (low >= 0) ::close(low);
    return unchecked();
  }

  void close() {
    const int number = get();
    number_.store(-1);
    if (number >= 0) ::close(number);
  }

 private:
  std::atomic<int> number_{-1};
  struct stat file_{};
};

// With both ends high. False, with errno set, if there are no descriptors for it.
inline bool open_pipe(KnownDescriptor& read_end, KnownDescriptor& write_end) {
  int ends[2];  // NOLINT(modernize-avoid-c-arrays)
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  read_end.set(duplicate_high(ends[0]));
  write_end.set(duplicate_high(ends[1]));
  for (const int end : ends) close(end);
  return read_end.is_set() && write_end.is_set();
}

}  // namespace hybridlog::core
