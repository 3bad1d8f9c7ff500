#include "bindings/evidence.h"

#include <pthread.h>

#include <cstring>

#include "bindings/binding.h"
#include "bindings/turns.h"

namespace hybridlog::bindings {
namespace {

constexpr int kCount = 1;
constexpr int kDetail = 2;

void watch_process(const std::string& status_path, bool is_worker, std::optional<double> seconds,
                   std::uint64_t memory_limit, const std::string& memory_statistics,
                   const std::string& samples_path, const std::string& id) {
  const auto stall =
      static_cast<core::Nanoseconds>(std::clamp(seconds.value_or(0), 1e-6, 1e9) * 1e9);
  const core::WatcherSettings settings{
      status_path,  is_worker, seconds ? stall : core::kNever, {memory_limit, memory_statistics},
      samples_path, id};
  without_gil([&] { services().evidence.watch(settings); });
}

void write_evidence(std::uint8_t kind, int level, const py::str& message, const std::string& json,
                    const py::str& exception, const py::str& thread_name) {
  const std::array texts{text_of(message), text_of(exception), text_of(thread_name)};
  without_gil([&] {
    services().evidence.write_evidence(static_cast<core::EvidenceKind>(kind),
                                       {level, texts[0], json, texts[1], texts[2]});
  });
}

void show_exception(int level, const py::str& message, const std::string& json,
                    const py::str& exception, const py::str& thread_name) {
  const std::array texts{text_of(message), text_of(exception), text_of(thread_name)};
  without_gil([&] {
    services().evidence.show_exception(core::Event{level, texts[0], json, texts[1], texts[2]});
  });
}

// For gc.callbacks. One written in Python would show in profiles, and could be interrupted.
PyObject* on_collection(PyObject* /*self*/, PyObject* const* arguments, Py_ssize_t count) {
  const bool has_begun = count != 0 && PyUnicode_Check(arguments[0]) &&
                         PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0;
  services().evidence.note_collection(has_begun);
  Py_RETURN_NONE;
}

bool was_interrupted = false;  // the main thread's own

// The program may replace sys.excepthook at any time, and only this event tells that its hook is
// about to run. An audit hook written in Python would slow down each call of id().
int on_audit_event(const char* name, PyObject* arguments, void* listener) {
  if (std::strcmp(name, "sys.excepthook") != 0 || state->is_finalized ||
      PyInterpreterState_Get() != PyInterpreterState_Main() || PyEval_GetFrame() != nullptr ||
      PyTuple_Size(arguments) != 4) {
    return 0;
  }
  PyObject* error = PyTuple_GetItem(arguments, 2);
  if (PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt) != 0) was_interrupted = true;
  Py_XDECREF(PyObject_CallOneArg(static_cast<PyObject*>(listener), error));
  PyErr_Clear();
  return 0;
}

// Before 3.11.9, a garbage collection inside sys._current_frames() can deadlock. Without one no
// other thread gets the GIL either, so all that are listed still live when their names are read.
py::dict current_frames() {
  struct NoCollection {
    const bool was_enabled = PyGC_Disable() != 0;
    ~NoCollection() {
      if (was_enabled) PyGC_Enable();
    }
  };
  const py::object list_frames = py::module_::import("sys").attr("_current_frames");
  const NoCollection no_collection;
  py::dict named;
  for (const auto [ident, frame] : py::dict(call(list_frames))) {
    std::array<char, 16> name{};
    pthread_getname_np(ident.cast<pthread_t>(), name.data(), name.size());
    named[ident] = py::make_tuple(py::bytes(name.data()), frame);
  }
  return named;
}

// The main thread's own. The frame is only compared.
const PyFrameObject* forking_frame = nullptr;
core::Nanoseconds forked_at = 0;

int resume_watcher(void* /*nothing*/) {
  const bool is_in_fork_hook =
      PyEval_GetFrame() != forking_frame && core::monotonic_now() - forked_at < core::kSecond;
  if (!is_in_fork_hook || Py_AddPendingCall(resume_watcher, nullptr) != 0)
    services().evidence.resume();
  return 0;
}

}  // namespace

// CPython counts the threads after the last fork hook, and warns if there is a second. A fork on
// any other than the main thread has earned that warning anyway.
void resume_watcher_after_fork() {
  if (PyThread_get_thread_ident() == state->patches.main_thread) {
    forking_frame = PyEval_GetFrame();
    forked_at = core::monotonic_now();
    if (Py_AddPendingCall(resume_watcher, nullptr) == 0) return;
  }
  services().evidence.resume();
}

// Otherwise the core's exit handler does it, after the libraries' destructors, which may hang.
void end_watcher_if_interrupted() {
  if (was_interrupted) services().evidence.end();
}

void bind_evidence(py::module_& module) {
  core::EvidenceControl& evidence = services().evidence;
  module.def("watch_process", watch_process);
  module.def("stop_watching", [&] { without_gil([&] { evidence.watch(std::nullopt); }); });
  module.def("before_exec", [&] { without_gil([&] { evidence.before_exec(); }); });
  module.def("after_failed_exec", [&] { without_gil([&] { evidence.resume(); }); });
  module.def("note_exit_status", [&](std::optional<int> code) { evidence.note_exit_status(code); });
  module.def("note_group_in_use", [&](std::uint32_t group) { evidence.note_group_in_use(group); });
  module.def("note_optimizer_step",
             [&](std::uint64_t count) { evidence.note_optimizer_step(count); });
  module.def("optimizer_steps", [&] { return evidence.optimizer_steps(); });
  static PyMethodDef collection{
      "on_collection", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(on_collection)),
      METH_FASTCALL, nullptr};
  module.attr("on_collection") =
      own(PyCFunction_NewEx(&collection, nullptr, module.attr("__name__").ptr()));
  module.def("write_evidence", write_evidence);
  module.def("show_exception", show_exception);
  module.def("withdraw_exception",
             [&] { without_gil([&] { evidence.show_exception(std::nullopt); }); });
  module.def("withhold_exception_texts",
             [&](bool withholds) { evidence.withhold_exception_texts(withholds); });
  module.def("set_exit_timer", [&](std::optional<double> seconds) {
    const auto timeout = static_cast<core::Nanoseconds>(std::min(seconds.value_or(0), 1e9) * 1e9);
    without_gil([&] { evidence.set_exit_timer(seconds ? timeout : core::kNever); });
  });
  module.def("call_before_excepthook", [](py::object listener) {
    if (PySys_AddAuditHook(on_audit_event, listener.release().ptr()) != 0) PyErr_Clear();
  });
  module.def("set_collectives_callback", [](const py::object& look, bool counts) {
    write_locked(state->package.look_at_collectives, look);
    state->package.collectives_wanted = look.is_none() ? 0 : kDetail | (counts ? kCount : 0);
  });
  module.def("current_frames", current_frames);
}

void ask_for_collectives(bool in_detail) {
  const int asked = state->package.collectives_wanted & (in_detail ? kDetail : kCount);
  if (asked == 0) return;
  state->turns.collectives_asked_for |= asked;
  services().delivery.wake_delivery();
}

bool are_collectives_asked_for() {
  const Turns& turns = state->turns;
  return turns.collectives_asked_for != 0 && turns.limit == Turns::kNone && turns.forks == 0;
}

void look_at_collectives() {
  const bool in_detail = (state->turns.collectives_asked_for.exchange(0) & kDetail) != 0;
  const py::object look = read_locked(state->package.look_at_collectives);
  if (look.is_none()) return;
  services().evidence.count_collectives(call(look, py::bool_(in_detail)).cast<std::uint64_t>());
}

}  // namespace hybridlog::bindings
