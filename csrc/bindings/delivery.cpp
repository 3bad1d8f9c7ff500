#include "bindings/delivery.h"

#include <link.h>

#include <algorithm>

#include "bindings/evidence.h"
#include "bindings/levels.h"
#include "bindings/patches.h"
#include "bindings/python_stacks.h"
#include "core/capture/output_capture.h"
#include "core/pipeline/pipeline.h"

namespace hybridlog::bindings {
namespace {

using core::kNever;
using core::kStuckTimeout;

bool catch_up(core::Nanoseconds deadline = kNever, core::Nanoseconds patience = kStuckTimeout) {
  return without_gil([&] { return state->core.delivery.catch_up(deadline, patience); });
}

// What print() has buffered came first.
void flush_shared_streams() {
  const py::tuple streams = read_locked(state->package.shared_streams);
  if (streams.empty()) return;
  const CleanScope clean;
  for (const py::handle stream : streams) {
    if (succeeds([&] { call_method(stream, state->names.flush); })) continue;
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw py::error_already_set();
    PyErr_Clear();  // the stream's owner hears of it at the next print()
  }
}

// The interpreter makes no pending call after an operator. By the time that it does, the program
// may have taken a lock, or be serving another request.
bool has_moved_on(const Position& then) {
  const Position now = present_position();
  if (!now.is_in_context_of(then)) return true;
  if (now.is_at_instruction_of(then)) return false;
  const CleanScope clean;
  const py::int_ code(reinterpret_cast<std::uintptr_t>(then.code));
  return call(state->package.may_have_moved_on, code, py::int_(then.offset)).ptr() == Py_True;
}

// The main thread's records are handled, and its lines written, as its call returns.
void see_to_main_threads_records(const Position* logged_at, Claim& claim) {
  core::Delivery& delivery = state->core.delivery;
  Turns& turns = state->turns;
  core::Taken taken = delivery.take_few();
  if (!taken.all || taken.has_lines_for_shared_stream) flush_shared_streams();
  if (!taken.all && catch_up()) taken = delivery.take_few();
  const std::uint64_t own = delivery.own_last_entry();
  if (taken.has_held_lines || own > delivery.queue().handled()) {
    Wait wait;
    wait.late_up_to = std::exchange(turns.overdue, own);
    if (logged_at != nullptr && has_moved_on(*logged_at)) {
      wait.late_up_to = Turns::kNone;
      wait.deadline = 0;  // the handlers may be waiting for this thread
    }
    deliver_queued(wait, claim);
  }
  if (taken.has_lines) without_gil([&] { delivery.write_unbuffered(); });
}

int on_pending_call(void* /*nothing*/) {
  // What handlers log is handled too. But a handler that logs for every record, its own included,
  // would keep the program here for ever, so after a few rounds that is left to our thread.
  constexpr int kRounds = 4;
  Turns& turns = state->turns;
  const bool is_delivered = succeeds([&] {
    turns.has_logged_again = true;
    for (int round = 0; round < kRounds && std::exchange(turns.has_logged_again, false); ++round) {
      // Before any Python runs, or the delivery thread might get the GIL and take the records.
      Claim claim;
      claim.hold();
      // With a GIL the log call has just looked, unless it had released that. A patch that is
      // missed here only sends the record by way of Python.
      if (round == 0 && (kHasGil ? has_unfollowed_patches() : look_for_patches())) {
        const CleanScope clean;
        succeeds_or_reports(nullptr, follow_patches);
      }
      state->core.delivery.arm_on_return();
      follow_levels();
      see_to_main_threads_records(round == 0 ? &turns.logged_at : nullptr, claim);
    }
  });
  turns.call_is_scheduled = false;
  state->core.delivery.arm_on_return();
  return is_delivered ? 0 : -1;
}

// With or without the GIL.
void thread_logged(bool is_due_on_return) {
  // If this call keeps the GIL and hangs, nobody else can look. Without a GIL, see look_soon().
  if constexpr (kHasGil) {
    const PyThreadState* running = py::detail::get_thread_state_unchecked();
    try {
      if (running != nullptr && running == PyGILState_GetThisThreadState()) look_for_patches();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next look finds them
    }
  }
  Turns& turns = state->turns;
  // A new patch may be a mask that is gone a moment later.
  const bool meets_patch =
      has_unfollowed_patches() && state->patches.main_thread == PyThread_get_thread_ident();
  if (!is_due_on_return && !meets_patch) return;
  turns.has_logged_again = true;
  if (std::exchange(turns.call_is_scheduled, true)) return;
  turns.logged_at = present_position();
  if (Py_AddPendingCall(on_pending_call, nullptr) == 0) return;
  turns.call_is_scheduled = false;
  state->core.delivery.arm_on_return();
}

// The main thread sees its own change as its call returns.
void level_was_set() {
  ++state->levels.set;
  if (state->patches.main_thread == PyThread_get_thread_ident()) return thread_logged(true);
  state->core.delivery.wake_delivery();
}

void ask_about_patches() {
  thread_logged(false);
  state->patches.is_look_asked_for = true;
  state->core.delivery.wake_delivery();
}

// Where the file that holds the interpreter is mapped. It is looked up at once, since the core asks
// from threads that must not wait for the loader's lock.
const auto kInterpreter = [] {
  using Range = std::pair<std::uintptr_t, std::uintptr_t>;
  const auto visit = [](dl_phdr_info* object, std::size_t, void* found) {
    auto& [start, end] = *static_cast<Range*>(found) = {UINTPTR_MAX, 0};
    for (std::size_t i = 0; i < object->dlpi_phnum; ++i) {
      const auto& segment = object->dlpi_phdr[i];
      if (segment.p_type != PT_LOAD) continue;
      start = std::min(start, object->dlpi_addr + segment.p_vaddr);
      end = std::max(end, object->dlpi_addr + segment.p_vaddr + segment.p_memsz);
    }
    const auto known = reinterpret_cast<std::uintptr_t>(Py_GetPlatform());
    return start <= known && known < end ? 1 : 0;
  };
  Range range;
  dl_iterate_phdr(visit, &range);
  return range;
}();

bool is_python_handler(const void* handler) {
  const auto address = reinterpret_cast<std::uintptr_t>(handler);
  return kInterpreter.first <= address && address < kInterpreter.second;
}

}  // namespace

const core::PythonHooks kHooks{thread_logged,       has_work,         deliver_on_our_thread,
                               leave_interpreter,   may_have_changed, is_python_handler,
                               ask_for_collectives, &kPythonStacks,   level_was_set,
                               ask_about_patches};

void deliver_earlier(py::handle logger) {
  core::Delivery& delivery = state->core.delivery;
  follow_patches();
  follow_levels();
  state->core.captures.catch_up_with_output(core::kCatchUpTimeout);
  const core::Taken taken = delivery.take_few();
  // Our thread does the writing, since this one may have nothing to do with a disk that hangs.
  const bool needs_drain = !taken.all || (taken.any && taken.has_lines);
  if (!needs_drain && delivery.queue().empty()) return;
  Claim claim;
  if (delivery.own_last_entry() != 0) claim.hold();
  if (needs_drain) catch_up();
  deliver_queued({kNever, 0, true, logger}, claim);
}

void await_own_records() {
  core::Delivery& delivery = state->core.delivery;
  if (!delivery.has_thread_logged()) return;
  if (!delivery.take_few().all) catch_up();
  Claim claim;
  if (delivery.own_last_entry() > delivery.queue().handled())
    deliver_queued({kNever, 0, false}, claim);
}

bool flush(const Wait& wait) {
  core::Delivery& delivery = state->core.delivery;
  Claim claim;
  follow_levels();
  state->core.captures.catch_up_with_output(
      std::min(wait.deadline - core::monotonic_now(), wait.patience));
  if (delivery.take_few().has_lines_for_shared_stream && wait.handles_own) flush_shared_streams();
  bool is_done = catch_up(wait.deadline, wait.patience);
  is_done = deliver_queued(wait, claim) && is_done;
  // The warning about dropped records may need the room that this has made.
  if (is_done && without_gil([&] { return delivery.report_drops(); }))
    is_done = deliver_queued(wait, claim);
  return is_done;
}

// A child must not inherit a lock that our thread holds: a buffered file's, say. And CPython warns
// of a fork if it counts other threads.
void before_fork() {
  const bool is_delivered = succeeds([] {
    deliver_earlier(nullptr);
    without_gil([] { state->core.life.stop_drain(); });
    Claim claim;
    deliver_queued({}, claim);
  });
  ++state->turns.forks;
  without_gil([] { state->core.life.stop_delivery(); });
  state->core.evidence.before_fork();
  if (!is_delivered) throw py::error_already_set();
}

void after_fork_in_parent() {
  // It is 0 already if hybridlog was imported in the middle of the fork.
  if (state->turns.forks != 0) --state->turns.forks;
  state->core.life.resume_polling();
  resume_watcher_after_fork();
  state->core.delivery.wake_delivery();
}

void set_main_thread() {
  state->patches.main_thread = PyThread_get_thread_ident();
  state->core.life.set_main_thread();
}

void after_fork_in_child() {
  // A handler that starts a worker never returns in the child, so even this thread's turn is over.
  Turns& turns = state->turns;
  set_main_thread();
  const Locked locked;
  state->wrappers.readers = 0;
  turns.holder = 0;
  turns.call_is_scheduled = false;
  turns.logger = turns.record = nullptr;
  turns.unwritten.release();
  turns.lines = {};
  turns.last_with_lines = 0;
  turns.claims.clear();
  turns.left_at = turns.limit = turns.stalled_at = Turns::kNone;
  turns.overdue = 0;
  turns.forks = 0;
  turns.collectives_asked_for = 0;
}

// It never wants the GIL until all is written, since another thread may take that and keep it.
void exit_hastily(int status) {
  Turns& turns = state->turns;
  const bool has_turn = turns.is_mine();
  {
    const Locked locked;
    turns.claims.clear();
    turns.left_at = turns.limit = Turns::kNone;
  }
  without_gil([&] { state->core.life.exit_hastily(status, !has_turn); });
}

}  // namespace hybridlog::bindings
