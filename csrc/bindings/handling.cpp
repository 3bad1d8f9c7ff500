#include "bindings/handling.h"

#include <vector>

#include "bindings/levels.h"
#include "bindings/make_record.h"
#include "bindings/patches.h"
#include "bindings/standard_handlers.h"

namespace hybridlog::bindings {
namespace {

py::object attribute_of(py::handle owner, py::handle name) {
  return own(PyObject_GetAttr(owner.ptr(), name.ptr()));
}

// By index, as Python would: a handler may change the list.
template <class Visit>
void for_each_handler(py::object logger, const Visit& visit) {
  const Names& names = state->names;
  while (!logger.is_none()) {
    py::object list = attribute_of(logger, names.handlers);
    if (!PyList_Check(list.ptr())) list = py::list(list);
    for (Py_ssize_t i = 0; const py::object handler = item_of(list, i); ++i) visit(handler);
    py::object parent = attribute_of(logger, names.parent);
    if (parent.is_none() || !py::bool_(attribute_of(logger, names.propagate))) break;
    logger = std::move(parent);
  }
}

bool takes(py::handle handler, py::handle record) {
  return attribute_of(record, state->names.levelno) >= attribute_of(handler, state->names.level);
}

// Ctrl-C can come between a handler's acquire() and its `try`. A program that catches it never
// notices, but no other thread of ours or of its own could log again.
class FreeLocks {
 public:
  void note(py::handle handler) {
    const py::object lock = py::getattr(handler, state->names.lock, py::none());
    if (!py::type::handle_of(lock).is(state->lock_class) || is_owned(lock)) return;
    if (first_)
      others_.push_back(lock);
    else
      first_ = lock;
  }

  void free_again() const {
    if (first_) release(first_);
    for (const py::object& lock : others_) release(lock);
  }

 private:
  static bool is_owned(py::handle lock) {
    return call_method(lock, state->names.is_owned).ptr() == Py_True;
  }

  static void release(py::handle lock) {
    while (is_owned(lock)) call_method(lock, state->names.release);
  }

  py::object first_;  // apart, so that one handler needs no allocation
  std::vector<py::object> others_;
};

bool is_plain(py::handle handler) {
  const Names& names = state->names;
  const py::handle type = py::type::handle_of(handler);
  return (type.is(read_locked(state->logging.stream_handler_class)) ||
          type.is(read_locked(state->logging.file_handler_class))) &&
         !handler.attr(names.stream).is_none() && !handler.attr(names.lock).is_none() &&
         !py::bool_(handler.attr(names.filters));
}

// Only for a handler that runs no code of the program's.
bool has_nothing_to_do(py::handle handler, const core::Entry& entry) {
  if (py::type::handle_of(handler).is(read_locked(state->logging.null_class))) return true;
  const py::object route = py::getattr(handler, state->names.route, py::none());
  return !route.is_none() &&
         entry.is_settled(py::handle(PyTuple_GET_ITEM(route.ptr(), 0)).cast<core::SinkId>());
}

void write_to_plain_handlers() {
  const Turns& turns = state->turns;
  const auto record = py::reinterpret_borrow<py::object>(turns.record);
  call(state->package.write_plainly, record, py::object(turns.unwritten));
}

// False, with nothing done, unless the logger has handlers and each is plain or has nothing to do.
bool write_if_all_plain(const core::Queued& queued, const py::object& logger, py::handle record,
                        FreeLocks& locks) {
  py::object plain;
  bool has_any = false;
  bool are_all_plain = true;
  for_each_handler(logger, [&](py::handle handler) {
    has_any = true;
    if (!are_all_plain) return;
    if (!is_plain(handler)) {
      are_all_plain = has_nothing_to_do(handler, queued.entry);
    } else if (takes(handler, record)) {
      locks.note(handler);
      if (!plain) plain = py::list();
      py::reinterpret_borrow<py::list>(plain).append(handler);
    }
  });
  if (!has_any || !are_all_plain) return false;
  // Signal handlers and other threads get their turn only while Python code runs.
  if (!plain && queued.number % 64 != 0) return true;
  state->turns.unwritten = plain ? plain : py::list();
  write_to_plain_handlers();
  return true;
}

// What Logger.handle() comes to, in a fraction of the time where nothing has been patched.
void call_handlers(const core::Queued& queued, const py::object& logger, py::handle record,
                   bool screened, FreeLocks& locks) {
  const Names& names = state->names;
  const core::Entry::Facts& facts = queued.entry.facts;
  const bool is_disabled = py::bool_(attribute_of(logger, names.disabled));
  if (screened || facts.meets_mask || state->package.is_call_handlers_wrapped || is_disabled) {
    for_each_handler(logger, [&](py::handle handler) { locks.note(handler); });
    // Our own notices get through even where dictConfig has disabled their logger.
    const bool is_forced = facts.serial == 0 && is_disabled;
    call_method(logger, is_forced ? names.call_handlers : names.handle, record);
    return;
  }
  if (facts.is_standard && write_if_all_plain(queued, logger, record, locks)) return;
  bool has_any = false;
  for_each_handler(logger, [&](py::handle handler) {
    has_any = true;
    if (!takes(handler, record)) return;
    locks.note(handler);
    call_method(handler, names.handle, record);
  });
  if (!has_any) call_method(logger, names.handle, record);
}

void forget_record() {
  Turns& turns = state->turns;
  turns.unwritten = py::object();
  const Locked locked;
  turns.logger = turns.record = nullptr;
}

}  // namespace

void handle(core::Queued& queued, std::uint64_t last) {
  Turns& turns = state->turns;
  // If a patch may have been made, the lines are not current, and it is followed below.
  if (queued.entry.facts.lines_version != 0 && !look_for_patches()) {
    bool is_done = true;
    succeeds_or_reports(nullptr, [&] { is_done = write_standard_lines(last); });
    if (is_done) return;
  }
  state->core.delivery.render(queued);
  const std::uint64_t number = queued.number;
  py::object logger;
  py::object record;
  FreeLocks locks;
  try {
    succeeds_or_reports(logger, [&] {
      follow_patches();
      follow_levels();
      logger = logger_of(queued);
      write_locked(turns.logger, logger);
      const bool screened = is_screened(queued);
      record = make_record(queued, logger, screened);
      write_locked(turns.record, record);
      call_handlers(queued, logger, record, screened, locks);
    });
  } catch (const py::error_already_set&) {
    succeeds([&] {
      locks.free_again();
      if (turns.unwritten) write_to_plain_handlers();
    });
    PyErr_Clear();
    locks.free_again();
    forget_record();
    // One that no handler has seen stays for the next turn.
    if (record) state->core.delivery.pop(number);
    throw;
  }
  forget_record();
  state->core.delivery.pop(number);
}

bool complete_interrupted() {
  const Turns& turns = state->turns;
  if (turns.last_with_lines != 0) return complete_standard_lines();
  if (!turns.unwritten) return false;
  // A file refuses all writes from inside one of its own, so the records would be lost.
  const auto try_file = [](py::handle handler) {
    if (is_plain(handler))
      call_method(py::object(handler.attr(state->names.stream)), state->names.flush);
  };
  const auto logger = py::reinterpret_borrow<py::object>(turns.logger);
  if (!succeeds([&] { for_each_handler(logger, try_file); })) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw py::error_already_set();
    PyErr_Clear();
    return false;
  }
  if (!turns.unwritten) return true;  // a second signal has come meanwhile
  const std::uint64_t number = turns.queued.number;
  write_to_plain_handlers();
  forget_record();
  state->core.delivery.pop(number);
  return true;
}

}  // namespace hybridlog::bindings
