// Hands the records in the core's queue to their handlers, one thread at a time.
//
// A thread of the program runs the program's handlers only for a call that has just returned, as
// with `logging` alone. For any other record it might hold a lock that they need, or be in the
// context of another request. Those are left to the delivery thread, for which it waits a bounded
// time. Standard handlers depend on neither, so it runs those for all records of its own.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// For the delivery thread. The first needs no GIL, and the others take it.
bool has_work();
void deliver_on_our_thread();
void leave_interpreter();

bool is_inside_handler();
// Lets the delivery thread come this far, even during exit.
void allow_delivery_up_to(std::uint64_t last);

// While one lives, Python runs out of sight of the exception that is being raised, and of
// torch.compile, which would trace the handlers.
class CleanScope {
 public:
  CleanScope();
  CleanScope(const CleanScope&) = delete;
  CleanScope& operator=(const CleanScope&) = delete;
  ~CleanScope();

 private:
  const py::error_scope error_;
  py::object frame_hook_;
};

// While one is held, the delivery thread leaves this thread's records to it.
class Claim {
 public:
  Claim() = default;
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { withdraw(); }

  explicit operator bool() const { return is_held_; }
  void hold();
  void withdraw();

 private:
  bool is_held_ = false;
};

struct Wait {
  core::Nanoseconds deadline = core::kNever;
  // With no progress. 0 is for a wait that only keeps the order: that ends a second after the queue
  // stopped, or sooner if the package says so.
  core::Nanoseconds patience = 0;
  bool handles_own = true;
  py::handle logger{};                      // the one that is about to log
  std::uint64_t late_up_to = Turns::kNone;  // later entries are of a call that has just returned
  bool is_for_exit = false;
};

// Returns once the queue's present entries have been handled; false if the wait ran out. Throws
// only what is no Exception, such as KeyboardInterrupt.
bool deliver_queued(const Wait& wait, Claim& claim);

}  // namespace hybridlog::bindings
