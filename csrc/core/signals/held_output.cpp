#include "core/signals/held_output.h"

#include <poll.h>

#include <array>
#include <climits>
#include <string_view>

#include "core/base/clock.h"
#include "core/base/descriptor.h"

namespace hybridlog::core {
namespace {

// Both together fit into an empty pipe.
constexpr off_t kMostShown = off_t{24} << 10;

KnownDescriptor outlet;
KnownDescriptor held_log;
std::atomic<pid_t> owner{0};

bool show(std::string_view text, Nanoseconds deadline) {
  pollfd wanted{outlet.get(), POLLOUT, 0};
  const Nanoseconds left = std::max<Nanoseconds>(deadline - monotonic_now(), 0);
  return poll(&wanted, 1, static_cast<int>(left / kMillisecond)) == 1 &&
         wanted.revents == POLLOUT && write(wanted.fd, text.data(), text.size()) > 0;
}

void show_end_of(int file, std::string_view heading, Nanoseconds deadline) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
      is_same_file(status, outlet.file()) || !show(heading, deadline)) {
    return;
  }
  off_t offset = std::max<off_t>(status.st_size - kMostShown, 0);
  if (offset != 0) show("[...] ", deadline);
  std::array<char, PIPE_BUF> piece{};  // what poll() promises room for
  while (offset < status.st_size) {
    const ssize_t size = pread(file, piece.data(), piece.size(), offset);
    if (size <= 0 || !show({piece.data(), static_cast<std::size_t>(size)}, deadline)) return;
    offset += size;
  }
}

}  // namespace

void show_held_output_at_crash(int real_stderr, int log) {
  outlet.set(real_stderr);
  held_log.set(log);
  owner.store(real_stderr >= 0 ? getpid() : 0);
}

void show_held_output() {
  if (owner.exchange(0) != getpid()) return;
  const Nanoseconds deadline = monotonic_now() + (50 * kMillisecond);
  show_end_of(held_log.get(), "\nhybridlog: the test's captured log:\n", deadline);
  show_end_of(STDERR_FILENO, "\nhybridlog: the test's captured stderr:\n", deadline);
}

}  // namespace hybridlog::core
