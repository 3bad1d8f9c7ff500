// hybridlog._native. Its functions are described in _native.pyi.
#include <pybind11/stl.h>

#include <optional>
#include <tuple>

#include "bindings/binding.h"
#include "bindings/delivery.h"
#include "bindings/evidence.h"
#include "bindings/fields.h"
#include "bindings/handler_hook.h"
#include "bindings/held_objects.h"
#include "bindings/histories.h"
#include "bindings/logger_hook.h"
#include "bindings/patches.h"
#include "bindings/prints.h"
#include "bindings/sinks.h"
#include "bindings/stream_layers.h"
#include "bindings/turns.h"
#include "bindings/wrappers.h"

namespace hybridlog::bindings {
namespace {

core::Nanoseconds to_nanoseconds(double seconds) {
  return static_cast<core::Nanoseconds>(std::min(seconds, 1e9) * 1e9);
}

core::Nanoseconds to_deadline(std::optional<double> seconds) {
  return seconds ? to_nanoseconds(*seconds) : core::kNever;
}

void bind_life(py::module_& module) {
  module.def("environment", [] {
    const core::Environment found = services().life.environment();
    py::object placement = py::none();
    if (const auto& place = found.placement) {
      placement = py::make_tuple(place->rank, place->local_rank, place->world_size, place->certain);
    }
    return py::make_tuple(found.levels, placement, found.problems, found.history, found.is_buffered,
                          found.samples);
  });
  module.attr("LEVEL_LIMIT") = 1 << 30;  // the core has uses of its own for the ends of an int
  module.attr("LEVEL_SYNTAX") = core::kLevelSyntax;
  module.def("parse_levels", [](const py::str& text) {
    std::vector<std::string> rejected;
    const core::Levels levels = services().life.parse_levels(text_of(text), rejected);
    return py::make_tuple(levels, rejected);
  });
  module.def("attach", [] {
    without_gil([] { services().life.attach(&kHooks); });
    // Python's own idea of its main thread may be a green one, but a pending call finds the real
    // one.
    Py_AddPendingCall([](void*) { return set_main_thread(), 0; }, nullptr);
  });
  module.def("before_fork", before_fork);
  module.def("after_fork_in_parent", after_fork_in_parent);
  module.def("after_fork_in_child", after_fork_in_child);
  module.def("stop_delivery", [] {
    {
      const Locked locked;
      state->turns.limit = services().delivery.queue().handled();
    }
    return without_gil([] { return services().life.stop_delivery(); });
  });
  module.def("detach", released(services().life, &core::Lifecycle::detach));
  module.def("set_exit_alarm", [](int status) { services().life.set_exit_alarm(status); });
  module.def("exit_hastily", exit_hastily);
  module.def("cancel_exit", [] { services().life.cancel_exit(); });
  module.def("monotonic", [] { return static_cast<double>(core::monotonic_now()) * 1e-9; });
  module.def("catch_termination", released(services().life, &core::Lifecycle::catch_termination));
  module.def("catch_signals_again",
             released(services().life, &core::Lifecycle::catch_signals_again));
  module.def("keep_signal_handlers_in_front",
             released(services().life, &core::Lifecycle::keep_signal_handlers_in_front));
  module.def("show_held_output_at_crash",
             released(services().life, &core::Lifecycle::show_held_output_at_crash));
}

void bind_package(py::module_& module) {
  using Object = const py::object&;
  Package& package = state->package;
  module.attr("kept") = package.kept;
  module.def("set_callbacks",
             [&](Object encode_json, Object keep_waiting, Object waits_for_reader,
                 Object may_have_moved_on, Object write_plainly, Object report_write_error,
                 Object follow, Object follow_streams, Object follow_levels) {
               package.encode_json = encode_json;
               package.keep_waiting = keep_waiting;
               package.waits_for_reader = waits_for_reader;
               package.may_have_moved_on = may_have_moved_on;
               package.write_plainly = write_plainly;
               package.report_write_error = report_write_error;
               package.follow_patches = follow;
               package.follow_streams = follow_streams;
               package.follow_levels = follow_levels;
             });
  module.attr("standard_handlers") = package.standard_handlers;
  module.def("tag_python_records", [&] { package.tags_python_records = true; });
  module.def("look_up_logging", [] { write_locked(state->logging, Logging()); });
  module.def("set_plain_make_record",
             [&](Object method) { write_locked(package.plain_make_record, method); });
  module.def("set_frame_hook_switch",
             [&](Object swap) { write_locked(package.swap_frame_hook, swap); });
  module.def("set_shared_streams",
             [&](const py::tuple& streams) { write_locked(package.shared_streams, streams); });
  module.def("logger_hook",
             [&](Object assign, const py::dict& mirrored, const py::set& changed,
                 const py::set& plain, Object list_class, const py::dict& list_owners) {
               write_locked(package.assign_to_logger, assign);
               if (!package.list_class) {  // a reload of `logging` brings the same ones again
                 package.mirrored_attributes = mirrored;
                 package.changed_loggers = changed;
                 package.plain_classes = plain;
                 package.list_class = list_class;
                 package.list_owners = list_owners;
               }
               return make_logger_hook();
             });
  module.def("handler_hook", make_handler_hook);
  module.def("adopt_list", adopt_list);
  module.def("track", track);
  module.def("track_layer", track_layer);
  module.def("track_sys_stream", track_sys_stream);
  module.def("release_layers", release_layers);
  module.def("watch_wrappers", watch_wrappers);
  module.def("follow_patches", follow_patches);
  module.def("track_stream", track_stream);
}

void bind_mirror(py::module_& module) {
  module.def(
      "set_logger", [](const py::str& name, const py::str& parent, int level, bool disabled,
                       bool propagate, bool screened, bool has_python_handlers,
                       std::vector<core::SinkId> sinks, std::optional<int> level_without_history,
                       const std::tuple<bool, int, bool, std::optional<std::size_t>>& traits,
                       std::vector<core::SinkId> standard_sinks) {
        const auto [any, python_level, has_own_code, sinks_before_mask] = traits;
        const core::LoggerSettings settings{text_of(parent),
                                            level,
                                            disabled,
                                            propagate,
                                            screened,
                                            has_python_handlers,
                                            std::move(sinks),
                                            level_without_history,
                                            {any, python_level, has_own_code, sinks_before_mask},
                                            std::move(standard_sinks)};
        const std::string own_name = text_of(name);
        const auto note = screened ? PySet_Add : PySet_Discard;
        if (note(state->package.screened_loggers.ptr(),
                 to_str(own_name.empty() ? "root" : own_name).ptr()) < 0)
          throw py::error_already_set();
        without_gil([&] { services().config.set_logger(own_name, settings); });
      });
  module.def("native_levels", released(services().config, &core::Configuration::native_levels));
  module.def("forget_native_level", [](const py::str& name, std::optional<int> if_still) {
    const std::string text = text_of(name);
    without_gil([&] { services().config.forget_native_level(text, if_still); });
  });
  module.def("set_tree", [](int disabled_up_to, bool all_screened, bool is_call_handlers_wrapped,
                            const std::map<int, std::string>& level_names) {
    state->package.are_all_screened = all_screened;
    state->package.is_call_handlers_wrapped = is_call_handlers_wrapped;
    look_for_patches();
    without_gil([&] { services().config.set_tree(disabled_up_to, all_screened, level_names); });
  });
  module.def("set_stderr_mask", [](bool has_mask) { services().config.set_stderr_mask(has_mask); });
  module.def("set_context", set_context);
  module.def("set_process", [](const py::str& name, double started) {
    write_locked(state->parts.process_name, name);
    state->parts.logging_started = started;
    state->parts.pid = getpid();
    state->parts.are_templates_outdated = true;
    const std::string text = text_of(name);
    without_gil([&] { services().config.set_process(text, started); });
  });
  module.def("set_thread_name", [](core::ThreadId thread, const py::str& name) {
    const std::string text = text_of(name);
    without_gil([&] { services().config.set_thread_name(thread, text); });
  });
  module.def("forget_thread_name", [](core::ThreadId thread) {
    without_gil([&] { services().config.forget_thread_name(thread); });
  });
  module.def("set_mllog", [](const py::str& logger, const py::str& name_space,
                             const py::str& root_prefix, bool clear_line) {
    const std::array texts{text_of(logger), text_of(name_space), text_of(root_prefix)};
    without_gil([&] { services().config.set_mllog(texts[0], texts[1], texts[2], clear_line); });
  });
}

// These two run in each of Python's log calls, where pybind11's dispatch would show.
PyObject* before_record(PyObject* /*module*/, PyObject* logger) {
  return succeeds([&] { deliver_earlier(logger); }) ? Py_NewRef(Py_None) : nullptr;
}

// False with an exception set. Nobody changes `fields`, so without the GIL it is read with no lock.
// Every thread that logs would want that lock, and a forked child could inherit it.
bool add_missing(py::handle attributes, py::handle fields) {
  // PyDict_Merge() would look each key up twice.
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(fields.ptr(), &place, &key, &value) != 0;) {
    if (PyDict_SetDefault(attributes.ptr(), key, value) == nullptr) return false;
  }
  return true;
}

PyObject* add_context(PyObject* /*module*/, PyObject* record) {
  if (!state->package.tags_python_records) return Py_NewRef(record);
  const auto attributes =
      py::reinterpret_steal<py::object>(PyObject_GenericGetDict(record, nullptr));
  if (!attributes) PyErr_Clear();  // a factory's record may have no __dict__
  if (attributes && !add_missing(attributes, present_context(&Context::fields))) return nullptr;
  return Py_NewRef(record);
}

void bind_delivery(py::module_& module) {
  static std::array<PyMethodDef, 3> quick{{{"before_record", before_record, METH_O, nullptr},
                                           {"add_context", add_context, METH_O, nullptr},
                                           {}}};
  if (PyModule_AddFunctions(module.ptr(), quick.data()) != 0) throw py::error_already_set();
  module.def("deliver", [] { deliver_earlier(nullptr); });
  module.def("flush", [](std::optional<double> deadline, double patience, bool handles_own) {
    return flush({to_deadline(deadline), std::max<core::Nanoseconds>(to_nanoseconds(patience), 1),
                  handles_own});
  });
  module.def("flush_for_exit", [](double patience) {
    follow_patches();
    return flush({core::kNever, to_nanoseconds(patience), false, {}, Turns::kNone, true});
  });
  module.def("await_own_records", await_own_records);
  module.def("wait_for_sinks", [](std::optional<double> deadline, double patience) {
    return without_gil([&] {
      return services().delivery.wait_for_sinks(to_deadline(deadline), to_nanoseconds(patience));
    });
  });
  module.def("counts", [] {
    const core::Counts counts = without_gil([] { return services().delivery.counts(); });
    return py::make_tuple(counts.logged, counts.delivered, counts.dropped);
  });
}

void bind_captures(py::module_& module) {
  module.def("duplicate_high", [](int descriptor) {
    const int duplicate = services().captures.duplicate_high(descriptor);
    if (duplicate < 0) own(PyErr_SetFromErrno(PyExc_OSError));
    return duplicate;
  });
  module.def("direct_captured_output", [](const py::str& logger) {
    const std::string name = text_of(logger);
    without_gil([&] { services().captures.direct_captured_output(name); });
  });
  module.def("set_captured_fate", [](int shown_by_python, bool passes_stdout) {
    services().captures.set_captured_fate({shown_by_python, passes_stdout});
  });
  module.def("start_output_capture",
             released(services().captures, &core::Captures::start_output_capture));
  module.def("end_output_capture",
             released(services().captures, &core::Captures::end_output_capture));
  module.def("pause_output_capture",
             released(services().captures, &core::Captures::pause_output_capture));
  module.def("resume_output_capture",
             released(services().captures, &core::Captures::resume_output_capture));
  module.def("set_torch_capture",
             released(services().captures, &core::Captures::set_torch_capture));
  module.def("find_torch_level", released(services().captures, &core::Captures::find_torch_level));
}

// After Ctrl-C the interpreter goes on to kill itself, and no exit handler of the core runs.
void after_finalization() {
  state->is_finalized = true;
  end_watcher_if_interrupted();
  services().delivery.catch_up(core::kNever, 2 * core::kSecond);
  services().delivery.wait_for_sinks(core::kNever, 2 * core::kSecond);
}

// A process has one core, which mirrors one `logging` and calls into one interpreter.
const char* reason_to_refuse() {
  if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
    return "hybridlog cannot be imported in a sub-interpreter. Import it in the main one, which "
           "gets the native records of all.";
  }
  if (state != nullptr && state->is_finalized) {
    return "hybridlog cannot be imported again after Python has been finalized. Native records now "
           "go to stderr.";
  }
  if (hybridlog_private_host(HYBRIDLOG_RELEASE) == nullptr) {
    return "hybridlog " HYBRIDLOG_RELEASE
           " found the core of another release already loaded. Import hybridlog before the "
           "extensions that use it.";
  }
  return nullptr;
}

void fill(py::module_ module) {
  if (state == nullptr) {
    state = new State{*hybridlog_private_host(HYBRIDLOG_RELEASE)};
    py::set attributes;
    for (const std::string_view name : core::kRecordAttributes)
      attributes.add(Names::intern(name.data()));
    state->record_attributes = py::frozenset(attributes);
    give_up_held_objects_at_exit();
    Py_AtExit(after_finalization);
  }
  module.attr("__version__") = HYBRIDLOG_RELEASE;
  module.attr("RECORD_ATTRIBUTES") = state->record_attributes;
  for (const auto bind :
       {bind_life, bind_package, bind_mirror, bind_delivery, bind_sinks, bind_captures, bind_prints,
        bind_stream_layers, bind_histories, bind_evidence})
    bind(module);
}

int execute(PyObject* module) {
  if (const char* reason = reason_to_refuse()) {
    PyErr_SetString(PyExc_ImportError, reason);
    return -1;
  }
  return succeeds([&] { fill(py::reinterpret_borrow<py::module_>(module)); }) ? 0 : -1;
}

}  // namespace
}  // namespace hybridlog::bindings

// Not PYBIND11_MODULE, which hangs in a sub-interpreter before any check of ours could run.
PyMODINIT_FUNC PyInit__native() {
  static std::array<PyModuleDef_Slot, 4> slots{
      {{Py_mod_exec, reinterpret_cast<void*>(hybridlog::bindings::execute)},
#if PY_VERSION_HEX >= 0x030C0000
       // So that it is execute() which refuses, with a message that gives the remedy.
       {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#ifdef Py_GIL_DISABLED
       {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
       {}}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_native", nullptr, 0,      nullptr,
                                slots.data(),          nullptr,   nullptr, nullptr};
  return PyModuleDef_Init(&definition);
}
