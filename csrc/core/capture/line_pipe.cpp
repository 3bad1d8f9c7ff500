#include "core/capture/line_pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>

#include "core/log_call/slow_path.h"

namespace hybridlog::core {
namespace {

constexpr Nanoseconds kBurstGap = 2 * kSecond;
constexpr int kPauseMilliseconds = 100;
constexpr long kCloseRange = 436;  // the system call, which older headers do not name

int events_of(int descriptor) {
  pollfd wanted{descriptor, POLLIN, 0};
  return poll(&wanted, 1, 0) > 0 ? wanted.revents : 0;
}

// Where to cut a line that fills the buffer: before its last character, which may be incomplete.
std::size_t last_character_of(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start + 4 > text.size() && (text[start] & 0xC0) == 0x80) --start;
  return start;
}

// The shell leaves `cat` in the background, so that no child of ours is there for wait() to find.
void start_cat(int input, int output) {
  static constexpr std::array<const char*, 4> kCommand{"sh", "-c", "exec 3<&0; cat <&3 2>&- &"};
  sigset_t none;
  sigemptyset(&none);
  // fork() would run handlers that take locks, and copy the page tables of a large process.
  const pid_t shell = vfork();
  if (shell == 0) {
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    syscall(kCloseRange, 3, ~0U, 0);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execve("/bin/sh", const_cast<char* const*>(kCommand.data()), environ);
    _exit(127);
  }
  while (shell > 0 && waitpid(shell, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

bool LinePipe::open(KnownDescriptor& write_end) {
  line_size_ = recent_size_ = 0;
  return open_pipe(read_end_, write_end);
}

bool LinePipe::has_input() const { return (events_of(read_end()) & POLLIN) != 0; }

void LinePipe::log(const abi::Gate* logger, std::string_view line) const {
  if (level_ < __atomic_load_n(&logger->level, __ATOMIC_RELAXED)) return;
  log_text(logger, level_, line, source_, 0, "");
}

// We take only what is there now, so that a writer who never stops cannot keep us.
std::size_t LinePipe::bytes_waiting() {
  const int events = events_of(read_end());
  if (events == POLLHUP) close();
  int waiting = 0;
  if ((events & POLLIN) == 0 || ioctl(read_end(), FIONREAD, &waiting) != 0) return 0;
  return static_cast<std::size_t>(waiting);
}

void LinePipe::pass_on(int terminal) {
  std::size_t left = bytes_waiting();
  // In pieces that a pipe takes at once. What a paused reader has no room for stays in ours.
  for (pollfd room{terminal, POLLOUT, 0}; left + line_size_ != 0;) {
    if (terminal >= 0 && poll(&room, 1, kPauseMilliseconds) == 0) return;
    if (line_size_ == 0) {
      const long count = ::read(read_end(), line_.data(), std::min<std::size_t>(left, PIPE_BUF));
      if (count <= 0) return;
      left -= line_size_ = static_cast<std::size_t>(count);
    }
    const long written = write(terminal, line_.data(), line_size_);
    // After any other error, the writer would have lost it too.
    const std::size_t done = written >= 0 ? written : errno == EAGAIN ? 0 : line_size_;
    std::memmove(line_.data(), &line_[done], line_size_ -= done);
  }
}

void LinePipe::read(const abi::Gate* logger) {
  const int descriptor = read_end();
  for (std::size_t left = bytes_waiting(); left != 0;) {
    const long count =
        ::read(descriptor, &line_[line_size_], std::min(left, line_.size() - line_size_));
    if (count <= 0) return;
    left -= static_cast<std::size_t>(count);
    std::string_view rest(line_.data(), line_size_ + static_cast<std::size_t>(count));
    remember(rest.substr(line_size_));
    for (auto end = rest.find('\n', line_size_); end != rest.npos; end = rest.find('\n')) {
      log(logger, rest.substr(0, end != 0 && rest[end - 1] == '\r' ? end - 1 : end));
      rest.remove_prefix(end + 1);
    }
    if (rest.size() == line_.size()) {
      const std::size_t cut = last_character_of(rest);
      log(logger, rest.substr(0, cut));
      rest.remove_prefix(cut);
    }
    if (rest.data() != line_.data()) std::memmove(line_.data(), rest.data(), rest.size());
    line_size_ = rest.size();
  }
}

void LinePipe::end_line(const abi::Gate* logger) {
  if (line_size_ != 0) log(logger, {line_.data(), line_size_});
  line_size_ = 0;
}

void LinePipe::remember(std::string_view bytes) {
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), kRecentBytes));
  const std::size_t kept = std::min(recent_output().size(), kRecentBytes - bytes.size());
  std::memmove(recent_.data(), recent_.data() + recent_size_ - kept, kept);
  recent_size_ = kept + bytes.copy(recent_.data() + kept, bytes.size());
  recent_at_ = monotonic_now();
}

std::string_view LinePipe::recent_output() const {
  return {recent_.data(), monotonic_now() - recent_at_ < kBurstGap ? recent_size_ : 0};
}

void LinePipe::hand_over(int terminal) {
  if (read_end() >= 0 && terminal >= 0 && events_of(read_end()) != POLLHUP)
    start_cat(read_end(), terminal);
  close();
}

}  // namespace hybridlog::core
