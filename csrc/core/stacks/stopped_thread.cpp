#include "core/stacks/stopped_thread.h"

#include <csignal>

#include "core/base/keep_errno.h"
#include "core/base/kernel_files.h"
#include "core/base/lock.h"

namespace hybridlog::core {
namespace {

// Ignored by default, so one that comes after the handler is gone does nothing.
constexpr int kSignal = SIGURG;
constexpr Nanoseconds kWaitForTick = 30 * kMillisecond;
constexpr Nanoseconds kLongestHold = 20 * kMillisecond;

// The kernel's id of the thread that is wanted, or one of these.
constexpr int kNobody = 0;
constexpr int kAnswering = -1;
constexpr int kHeld = -2;
std::atomic<int> stage{kNobody};
Registers held_registers;  // written while kAnswering
EventCount stage_changed;

bool move_stage(int from, int to) {
  if (!stage.compare_exchange_strong(from, to)) return false;
  stage_changed.notify();
  return true;
}

void wait_while(int unchanged, Nanoseconds time) {
  const Nanoseconds deadline = monotonic_now() + time;
  for (std::uint32_t seen = stage_changed.count();
       stage.load() == unchanged && monotonic_now() < deadline; seen = stage_changed.count()) {
    stage_changed.wait(seen, deadline);
  }
}

void hold_still(int /*number*/, siginfo_t* /*signal*/, void* context) {
  const KeepErrno keep;
  if (!move_stage(static_cast<int>(syscall(SYS_gettid)), kAnswering)) return;
  held_registers = Registers::of(*static_cast<ucontext_t*>(context));
  if (!move_stage(kAnswering, kHeld)) return;
  wait_while(kHeld, kLongestHold);
  move_stage(kHeld, kNobody);
}

// As pthread_getcpuclockid() makes them, which would need the thread to be alive.
enum class TimeIn : std::uint8_t { UserMode = 1, BothModes = 2 };
clockid_t clock_of(int thread, TimeIn mode) {
  constexpr unsigned kOneThread = 4;
  return static_cast<clockid_t>((~static_cast<unsigned>(thread) << 3) | kOneThread |
                                static_cast<unsigned>(mode));
}

// Such a thread would get it later, in the middle of a call that unblocks it.
bool blocks_signal(int thread) {
  Buffer text;
  const auto blocked = number_after("SigBlk:", read_thread_file(thread, "/status", text), 16);
  return ((blocked.value_or(UINT64_MAX) >> (kSignal - 1)) & 1) != 0;
}

// Has the signal for as long as it lives, unless the program has a use for it.
class BorrowedSignal {
 public:
  BorrowedSignal() {
    sigaction(kSignal, nullptr, &before_);
    if (before_.sa_handler != SIG_DFL) return;
    struct sigaction ours{};
    ours.sa_sigaction = hold_still;
    ours.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    sigfillset(&ours.sa_mask);
    is_ours_ = sigaction(kSignal, &ours, &before_) == 0;
  }
  BorrowedSignal(const BorrowedSignal&) = delete;
  BorrowedSignal& operator=(const BorrowedSignal&) = delete;
  ~BorrowedSignal() {
    struct sigaction last{};
    if (is_ours_ && sigaction(kSignal, &before_, &last) == 0 && last.sa_sigaction != hold_still)
      sigaction(kSignal, &last, nullptr);  // the program has taken it meanwhile
  }

  explicit operator bool() const { return is_ours_ && before_.sa_handler == SIG_DFL; }

 private:
  struct sigaction before_{};
  bool is_ours_ = false;
};

}  // namespace

Nanoseconds time_used_by(int thread) { return read_clock(clock_of(thread, TimeIn::BothModes)); }

// The file reads "running", or ends with the stack pointer and the next instruction.
std::optional<Registers> registers_in(std::string_view words) {
  Registers registers;
  while (!words.empty()) {
    registers.values[Registers::kStackPointer] = registers.pc;
    registers.pc = to_number(take_word(words), 16).value_or(0);
  }
  return registers.pc != 0 ? std::optional(registers) : std::nullopt;
}

StoppedThread::StoppedThread(int thread, bool may_signal)
    : thread_(thread), time_used_(time_used_by(thread)) {
  Buffer text;
  registers_ = registers_in(read_thread_file(thread, "/syscall", text));
  if (!registers_ && may_signal && !blocks_signal(thread)) stop_by_timer();
}

void StoppedThread::stop_by_timer() {
  const BorrowedSignal signal;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kSignal;
  event._sigev_un._tid = thread_;
  int timer = 0;
  // The system's calls, since glibc's may allocate.
  if (!signal ||
      syscall(SYS_timer_create, clock_of(thread_, TimeIn::UserMode), &event, &timer) != 0)
    return;
  stage.store(thread_);
  const itimerspec at_once{{}, {0, 1}};
  syscall(SYS_timer_settime, timer, 0, &at_once, nullptr);
  wait_while(thread_, kWaitForTick);
  syscall(SYS_timer_delete, timer);
  if (move_stage(thread_, kNobody)) return;
  wait_while(kAnswering, kWaitForTick);
  if (move_stage(kAnswering, kNobody)) return;
  is_in_handler_ = true;
  registers_ = held_registers;
}

StoppedThread::~StoppedThread() {
  if (is_in_handler_) move_stage(kHeld, kNobody);
}

bool StoppedThread::has_not_moved() const {
  if (is_in_handler_) return stage.load() == kHeld;
  return registers_ && time_used_by(thread_) == time_used_;
}

}  // namespace hybridlog::core
