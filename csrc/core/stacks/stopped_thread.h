// Gets the registers of another thread while it is stopped, and never interrupts its system calls.
//
// A thread that sleeps in the kernel gets no signal: /proc says where it is, and its clock says
// whether it has moved since. A thread that computes gets SIGURG from a timer on its own time in
// user mode. That can only run out at a tick which finds it outside all system calls.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/clock.h"
#include "core/stacks/registers.h"

namespace hybridlog::core {

// The processor time of the thread with this id of the kernel's.
Nanoseconds time_used_by(int thread);
// From the text of a thread's file `syscall` in /proc. Empty if it runs, or is ready to.
std::optional<Registers> registers_in(std::string_view words);

// One at a time in a process. Safe in a signal handler.
class StoppedThread {
 public:
  // `thread` is the kernel's id.
  StoppedThread(int thread, bool may_signal);
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;
  ~StoppedThread();

  // Empty if the thread could not be stopped.
  const std::optional<Registers>& registers() const { return registers_; }
  // Whether it has not run since the constructor.
  bool has_not_moved() const;

 private:
  void stop_by_timer();

  const int thread_;
  std::optional<Registers> registers_;
  Nanoseconds time_used_ = 0;
  bool is_in_handler_ = false;
};

}  // namespace hybridlog::core
