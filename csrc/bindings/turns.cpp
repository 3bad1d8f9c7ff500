#include "bindings/turns.h"

#include <algorithm>
#include <memory>

#include "bindings/evidence.h"
#include "bindings/handling.h"
#include "bindings/levels.h"
#include "bindings/patches.h"

namespace hybridlog::bindings {
namespace {

using core::kMillisecond;
using core::monotonic_now;
using core::Nanoseconds;

const core::PythonQueue& queue() { return state->core.delivery.queue(); }

py::object python_ident() { return call(find(state->thread_variables, state->names.get_ident)); }

// Takes the turn if it is free.
class Turn {
 public:
  Turn() {
    unsigned long nobody = 0;
    if (!state->turns.holder.compare_exchange_strong(nobody, thread_)) thread_ = kNoThread;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (is_held()) state->turns.holder = 0;
  }

  // It is lost in the child of a handler that forks.
  bool is_held() const { return state->turns.holder == thread_; }

 private:
  static constexpr unsigned long kNoThread = PYTHREAD_INVALID_THREAD_ID;
  unsigned long thread_ = PyThread_get_thread_ident();
};

// Does nothing if another thread has the turn.
template <class Wants>
void handle_while(std::uint64_t last, const Wants& wants) {
  const Turn turn;
  if (!turn.is_held()) return;
  Turns& turns = state->turns;
  turns.holders_ident = python_ident();
  while (turn.is_held() && state->core.delivery.peek(turns.queued) && turns.queued.number <= last &&
         wants(turns.queued))
    handle(turns.queued, last);
}

// This thread has the turn further up its stack. Standard handlers are safe on any thread.
bool catch_up_inside_handler(std::uint64_t last) {
  Turns& turns = state->turns;
  if (!complete_interrupted()) return false;
  while (turns.is_mine() && state->core.delivery.peek(turns.queued) &&
         turns.queued.number <= last && turns.queued.entry.facts.is_standard) {
    handle(turns.queued, last);
  }
  return queue().handled() >= last;
}

// Where the system refuses us a thread. The handlers must not see this one's context variables.
void handle_in_empty_context(std::uint64_t last) {
  const py::object context = own(PyContext_New());
  if (PyContext_Enter(context.ptr()) != 0) throw py::error_already_set();
  const std::unique_ptr<PyObject, int (*)(PyObject*)> leave(context.ptr(), PyContext_Exit);
  handle_while(last, [](const core::Queued& /*any*/) { return true; });
}

// In one step, or a claim that is withdrawn meanwhile would leave the record to nobody.
bool leaves_to_claimant(const core::Queued& queued) {
  Turns& turns = state->turns;
  const Locked locked;
  const auto& claims = turns.claims;
  if (std::find(claims.begin(), claims.end(), queued.entry.facts.thread) == claims.end())
    return false;
  turns.left_at = queued.number - 1;
  return true;
}

// Returns after 2 ms at the latest, so that the caller sees to signals.
void sleep_until_due(std::uint64_t last, bool has_claim) {
  const Turns& turns = state->turns;
  const std::uint64_t before = queue().handled();
  const Nanoseconds end = monotonic_now() + (2 * kMillisecond);
  without_gil([&] {
    for (std::uint64_t handled = before; handled < last && monotonic_now() < end;) {
      core::sleep_for(kMillisecond / 50);
      handled = queue().handled();
      if (has_claim && !turns.is_taken() && (handled != before || turns.left_at == handled)) return;
    }
  });
}

// Since the queue last moved.
Nanoseconds time_stalled() {
  Turns& turns = state->turns;
  const Locked locked;
  const std::uint64_t handled = queue().handled();
  if (std::exchange(turns.stalled_at, handled) != handled) turns.stalled = {};
  return turns.stalled.so_far();
}

py::object logger_in_turn() {
  const Locked locked;
  return py::reinterpret_borrow<py::object>(state->turns.logger ? state->turns.logger : Py_None);
}

// Without `waited`, the time counts from when the queue last moved.
bool keeps_waiting(const Wait& wait, std::optional<core::WaitTimer>& waited, bool has_own_records) {
  const Package& package = state->package;
  const py::handle logger = wait.logger ? wait.logger : py::handle(Py_None);
  const bool keeps_order = wait.patience == 0;
  const Nanoseconds stalled = std::min(time_stalled(), waited ? waited->so_far() : core::kNever);
  if (monotonic_now() >= wait.deadline) return false;
  const bool has_patience = stalled < (keeps_order ? core::kSecond : wait.patience);
  // A busy machine can hold any handler up for a moment.
  const bool is_stuck = !has_patience || stalled > 20 * kMillisecond;
  if (has_patience && stalled >= 2 * kMillisecond) {
    const py::object stuck = keeps_order && is_stuck ? logger_in_turn() : py::none();
    if (call(package.keep_waiting, logger, stuck, py::bool_(has_own_records)).ptr() != Py_True)
      return false;
  }
  if (is_stuck && (wait.logger || wait.is_for_exit) &&
      call(package.waits_for_reader, logger, logger_in_turn()).ptr() == Py_True) {
    waited.emplace();  // the handler needs time of its own once the reader goes on
    return true;
  }
  return has_patience;
}

bool has_records_to_handle() {
  const Turns& turns = state->turns;
  const std::uint64_t handled = queue().handled();
  return handled < std::min(queue().pushed(), turns.limit.load()) && handled != turns.left_at &&
         !turns.is_taken() && turns.forks == 0;
}

bool has_levels_to_follow() {
  return has_unfollowed_levels() && state->turns.limit == Turns::kNone && state->turns.forks == 0;
}

}  // namespace

bool has_work() {
  return has_records_to_handle() || has_levels_to_follow() || are_collectives_asked_for() ||
         state->patches.is_look_asked_for;
}

void deliver_on_our_thread() {
  // The first state is kept until the thread ends, and with it the handlers' thread-local data.
  if (PyGILState_GetThisThreadState() == nullptr) {
    or_hang_at_exit(PyGILState_Ensure);
    PyEval_SaveThread();
  }
  const PyGILState_STATE gil = or_hang_at_exit(PyGILState_Ensure);
  Turns& turns = state->turns;
  // In short turns, so that the thread can be stopped between them.
  const Nanoseconds end = monotonic_now() + (50 * kMillisecond);
  const auto wants = [&](const core::Queued& queued) {
    return !leaves_to_claimant(queued) && queued.number <= turns.limit && turns.forks == 0 &&
           monotonic_now() < end;
  };
  if (state->patches.is_look_asked_for.exchange(false) && !succeeds(follow_patches))
    PyErr_WriteUnraisable(nullptr);
  if (has_levels_to_follow() && !succeeds(follow_levels)) PyErr_WriteUnraisable(nullptr);
  if (has_records_to_handle() && !succeeds([&] { handle_while(turns.limit, wants); }))
    PyErr_WriteUnraisable(nullptr);
  if (are_collectives_asked_for() && !succeeds(look_at_collectives)) PyErr_WriteUnraisable(nullptr);
  PyGILState_Release(gil);
}

void leave_interpreter() {
  PyThreadState* kept = PyGILState_GetThisThreadState();
  if (kept == nullptr) return;
  or_hang_at_exit([&] {
    PyEval_RestoreThread(kept);
    PyGILState_Release(PyGILState_UNLOCKED);
  });
}

bool is_inside_handler() {
  const Turns& turns = state->turns;
  return turns.is_mine() && (!turns.holders_ident || python_ident().equal(turns.holders_ident));
}

void allow_delivery_up_to(std::uint64_t last) {
  const Locked locked;
  if (last > state->turns.limit) state->turns.limit = last;
}

CleanScope::CleanScope() {
  if (const py::object& swap = read_locked(state->package.swap_frame_hook))
    succeeds([&] { frame_hook_ = call(swap, py::none()); });
  PyErr_Clear();
}

CleanScope::~CleanScope() {
  if (frame_hook_ && !frame_hook_.is_none())
    succeeds([&] { call(read_locked(state->package.swap_frame_hook), frame_hook_); });
}

void Claim::hold() {
  const Locked locked;
  if (!is_held_) state->turns.claims.push_back(PyThread_get_thread_ident());
  is_held_ = true;
}

void Claim::withdraw() {
  auto& claims = state->turns.claims;
  if (std::exchange(is_held_, false)) {
    const Locked locked;
    const auto own = std::find(claims.begin(), claims.end(), PyThread_get_thread_ident());
    if (own != claims.end()) claims.erase(own);  // it is gone in a child that a handler forked
    state->turns.left_at = Turns::kNone;
  }
  state->core.delivery.wake_delivery();
}

bool deliver_queued(const Wait& wait, Claim& claim) {
  // Each change of thread costs a wait for the GIL. After this many the delivery thread goes on
  // alone, with this thread's records too.
  constexpr int kChangesOfThread = 16;
  core::Delivery& delivery = state->core.delivery;
  const std::uint64_t last = queue().pushed();
  const auto is_done = [&] { return queue().handled() >= last || queue().empty(); };
  const auto has_own_records = [&] { return delivery.own_last_entry() > queue().handled(); };
  if (is_done()) return true;
  const CleanScope clean;
  if (is_inside_handler()) return wait.logger && catch_up_inside_handler(last);
  allow_delivery_up_to(last);
  if (wait.handles_own && has_own_records()) claim.hold();
  const unsigned long self = PyThread_get_thread_ident();
  const auto is_own = [&](const core::Queued& one) { return one.entry.facts.thread == self; };
  std::optional<core::WaitTimer> waited;
  if (wait.patience != 0) waited.emplace();
  for (int changes = 0;;) {
    if (claim && !state->turns.is_taken()) {
      const std::uint64_t before = queue().handled();
      bool is_late = false;
      handle_while(last, [&](const core::Queued& one) {
        is_late = is_own(one) && !one.entry.facts.is_standard && one.number <= wait.late_up_to;
        return is_own(one) && !is_late;
      });
      if (is_done()) return true;
      if (is_late || (queue().handled() != before && ++changes == kChangesOfThread))
        claim.withdraw();
    }
    if (!delivery.wake_delivery() && !state->turns.is_taken()) handle_in_empty_context(last);
    if (!is_done() && !keeps_waiting(wait, waited, has_own_records())) return false;
    if (!is_done()) sleep_until_due(last, static_cast<bool>(claim));
    if (is_done()) return true;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
}

}  // namespace hybridlog::bindings
