#include "bindings/quick_record.h"

#include <ctime>
#include <vector>

#include "bindings/make_record.h"
#include "bindings/names.h"

namespace hybridlog::bindings {
namespace {

// A later CPython may give its records attributes that are not known here.
constexpr bool kKnowsThisPython = PY_VERSION_HEX < 0x030E0000;
constexpr bool kHasTaskName = PY_VERSION_HEX >= 0x030C0000;
constexpr Py_ssize_t kTemplateLimit = 4096;

// What LogRecord.__init__ looks at, and must still find as CPython made it.
class Surroundings {
 public:
  Surroundings() {
    PyObject* clock = module_globals("time");
    PyObject* threading = module_globals("threading");
    PyObject* record_class = reinterpret_cast<PyTypeObject*>(logging->record_class)->tp_dict;
    expect(logging->globals, "_logRecordFactory", logging->record_class);
    expect(logging->globals, "time", PyImport_AddModule("time"));
    for (const char* name : {"logThreads", "logProcesses", "logMultiprocessing"}) {
      expect(logging->globals, name, Py_True);
    }
    expect_builtin(clock, PY_VERSION_HEX >= 0x030D0000 ? "time_ns" : "time");
    expect_builtin(threading, "get_ident");
    expect_builtin(module_globals("os"), "getpid");
    expect_defined_in(threading, "current_thread", threading);
    expect_defined_in(logging->globals, "getLevelName", logging->globals);
    expect_defined_in(record_class, "__init__", logging->globals);
    expect(record_class, "__new__", nullptr);
    expect(record_class, "__setattr__", nullptr);
    threads = Py_XNewRef(PyDict_GetItemString(threading, "_active"));
  }

  bool are_usual() const {
    return threads != nullptr &&
           std::all_of(expected_.begin(), expected_.end(), [](const Expected& entry) {
             return find(entry.dict, entry.key) == entry.value;
           });
  }

  PyObject* threads;
  PyObject* modules = PyImport_GetModuleDict();
  PyObject* templates = own(PyDict_New()).release();  // a record's __dict__, by pathname
  PyObject* main_process = intern("MainProcess");

 private:
  struct Expected {
    PyObject* dict;
    PyObject* key;
    PyObject* value;
  };

  static PyObject* module_globals(const char* name) {
    return PyModule_GetDict(own(PyImport_ImportModule(name)).release());
  }
  void expect(PyObject* dict, const char* name, PyObject* value) {
    expected_.push_back({dict, intern(name), Py_XNewRef(value)});
  }
  // What was patched before we looked is expected to be Ellipsis, which it never is.
  void expect_builtin(PyObject* dict, const char* name) {
    PyObject* found = PyDict_GetItemString(dict, name);
    expect(dict, name, found != nullptr && PyCFunction_Check(found) ? found : Py_Ellipsis);
  }
  void expect_defined_in(PyObject* dict, const char* name, PyObject* globals) {
    PyObject* found = PyDict_GetItemString(dict, name);
    const bool is_own =
        found != nullptr && PyFunction_Check(found) && PyFunction_GetGlobals(found) == globals;
    expect(dict, name, is_own ? found : Py_Ellipsis);
  }

  std::vector<Expected> expected_;
};

const Surroundings& surroundings() {
  static const Surroundings* made = nullptr;  // no guard: another thread may run while it is made
  if (made == nullptr) made = new Surroundings;
  return *made;
}

// A lone mapping takes the place of the tuple, and it is slow to ask whether an object is one.
bool has_plain_arguments(const RecordArguments& call) {
  if (call.extra != Py_None || !PyUnicode_CheckExact(call.pathname) ||
      !PyLong_CheckExact(call.level) || !PyTuple_CheckExact(call.args)) {
    return false;
  }
  if (PyTuple_GET_SIZE(call.args) != 1) return true;
  PyObject* only = PyTuple_GET_ITEM(call.args, 0);
  return PyLong_CheckExact(only) || PyFloat_CheckExact(only) || PyUnicode_CheckExact(only);
}

bool may_be_in_a_task(const Surroundings& around) {
  PyObject* asyncio = kHasTaskName ? find(around.modules, names->asyncio) : nullptr;
  return asyncio != nullptr && call_method(names->running_loop, asyncio).get() != Py_None;
}

Ref process_name(const Surroundings& around) {
  PyObject* multiprocessing = find(around.modules, names->multiprocessing);
  if (multiprocessing == nullptr) return share(around.main_process);
  return own(
      PyObject_GetAttr(call_method(names->current_process, multiprocessing).get(), names->name));
}

void set_time(PyObject* attributes) {
  PyObject* started = find(logging->globals, names->start_time);
  const double start = started != nullptr ? PyFloat_AsDouble(started) : 0;
  if (start == -1) throw PythonError();
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  set_time_attributes(attributes, (now.tv_sec * core::kSecond) + now.tv_nsec,
                      PY_VERSION_HEX >= 0x030D0000 ? start / 1e9 : start);
}

Ref make(const Surroundings& around, const RecordArguments& call, PyObject* context) {
  if (may_be_in_a_task(around)) return nullptr;
  const Ref ident = own(PyLong_FromUnsignedLong(PyThread_get_thread_ident()));
  PyObject* known = find(around.templates, call.pathname);
  if (known == nullptr) return nullptr;
  const Ref attributes = own(PyDict_Copy(known));
  const auto set = [&](PyObject* key, PyObject* value) {
    check(PyDict_SetItem(attributes.get(), key, value));
  };
  PyObject* level_name = find(logging->level_names, call.level);
  PyObject* thread = find(around.threads, ident.get());
  if (level_name == nullptr || thread == nullptr) return nullptr;
  set(names->levelname, level_name);
  set_time(attributes.get());
  set(names->thread_name, own(PyObject_GetAttr(share(thread).get(), names->name)).get());
  set(names->process_name, process_name(around).get());
  set(names->process, own(PyLong_FromLong(getpid())).get());
  set(names->thread, ident.get());
  set(names->name, call.name);
  set(names->levelno, call.level);
  set(names->lineno, call.lineno);
  set(names->msg, call.msg);
  set(names->args, call.args);
  set(names->func_name, call.func);
  if (call.exc_info != Py_None) set(names->exc_info, call.exc_info);
  if (call.sinfo != Py_None) set(names->stack_info, call.sinfo);
  check(PyDict_Update(attributes.get(), context));
  return record_with(attributes.get());
}

}  // namespace

Ref make_quickly(const RecordArguments& call, PyObject* context) {
  const Surroundings& around = surroundings();
  if (!kKnowsThisPython || !has_plain_arguments(call) || !around.are_usual()) return nullptr;
  try {
    return make(around, call, context);
  } catch (const PythonError&) {
    // A module that is half imported, say, which the real one knows how to bear.
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw;
    PyErr_Clear();
    return nullptr;
  }
}

void learn_from(PyObject* record, const RecordArguments& call) {
  const Surroundings& around = surroundings();
  if (!has_plain_arguments(call) || find(around.templates, call.pathname) != nullptr ||
      !around.are_usual() ||
      reinterpret_cast<PyObject*>(Py_TYPE(record)) != logging->record_class) {
    return;
  }
  const Ref attributes = own(PyObject_GenericGetDict(record, nullptr));
  const Ref blank = own(PyDict_New());
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(attributes.get(), &at, &key, &value) != 0;) {
    const bool is_of_the_file =
        key == names->pathname || key == names->filename || key == names->module;
    check(PyDict_SetItem(blank.get(), key, is_of_the_file ? value : Py_None));
  }
  leave_room_for_rank(blank.get());
  if (PyDict_GET_SIZE(around.templates) >= kTemplateLimit) PyDict_Clear(around.templates);
  check(PyDict_SetItem(around.templates, call.pathname, blank.get()));
}

}  // namespace hybridlog::bindings
