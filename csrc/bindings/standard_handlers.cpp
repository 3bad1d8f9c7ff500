#include "bindings/standard_handlers.h"

#include "bindings/fields.h"
#include "bindings/make_record.h"

namespace hybridlog::bindings {
namespace {

py::object record_in_turn() {
  core::Queued& queued = state->turns.queued;
  state->core.delivery.render(queued);
  return make_record(queued, logger_of(queued), false);
}

// What the core has not written of the batch stays in the queue.
bool begin_line() {
  std::uint64_t& last = state->turns.last_with_lines;
  if (!state->core.delivery.begin_line(last)) last = 0;
  return last != 0;
}

void write_to_stream(py::handle handler, py::handle text) {
  const Names& names = state->names;
  Turns& turns = state->turns;
  const py::object stream = handler.attr(names.stream);
  // Another thread has closed it meanwhile. The rest of the batch stays in the queue.
  if (stream.is_none()) turns.last_with_lines = turns.queued.number;
  if (!begin_line()) return;
  if (stream.is_none()) {
    call_method(handler, names.emit, record_in_turn());
  } else {
    call_method(stream, names.write, text);
    call_method(stream, names.flush);
  }
}

void write_next_line() {
  const Names& names = state->names;
  Turns& turns = state->turns;
  const std::uint64_t number = turns.queued.number;
  const auto [sink, line] = turns.lines.front();
  const Found known = find(state->package.standard_handlers, py::int_(sink));
  const py::object handler = known ? call(known) : py::none();
  if (handler.is_none()) {  // another thread has removed it meanwhile
    begin_line();
    return turns.lines.pop();
  }
  const py::object text = to_str(line);
  const py::object lock = handler.attr(names.lock);
  if (!lock.is_none()) call_method(lock, names.acquire);
  const bool is_written = succeeds([&] {
    // A signal handler has written it during the wait for the lock.
    if (turns.lines.empty() || turns.queued.number != number) return;
    turns.lines.pop();
    turns.is_in_stream = true;
    write_to_stream(handler, text);
  });
  turns.is_in_stream = false;
  std::optional<py::error_already_set> error;
  if (!is_written) error.emplace();
  if (!lock.is_none()) call_method(lock, names.release);
  if (!error) return;
  if (!error->matches(PyExc_Exception) || error->matches(PyExc_RecursionError)) throw *error;
  call(state->package.report_write_error, handler, record_in_turn(), error->value());
}

void write_remaining_lines() {
  Turns& turns = state->turns;
  while (!turns.lines.empty() && turns.is_mine()) write_next_line();
}

void pop_written() { state->core.delivery.pop(std::exchange(state->turns.last_with_lines, 0)); }

}  // namespace

bool complete_standard_lines() {
  if (state->turns.is_in_stream) return false;
  write_remaining_lines();
  pop_written();
  return true;
}

bool write_standard_lines(std::uint64_t last) {
  Turns& turns = state->turns;
  turns.last_with_lines = state->core.delivery.take_lines(turns.queued, last, turns.lines);
  if (turns.last_with_lines == 0) return false;
  try {
    write_remaining_lines();
  } catch (const py::error_already_set&) {  // Ctrl-C must cost no line
    succeeds(write_remaining_lines);
    PyErr_Clear();
    turns.lines = {};
    pop_written();
    throw;
  }
  pop_written();
  return true;
}

}  // namespace hybridlog::bindings
