#include "bindings/record_hook.h"

#include <climits>
#include <cstring>

#include "bindings/context.h"
#include "bindings/delivery.h"
#include "bindings/names.h"
#include "bindings/quick_record.h"

namespace hybridlog::bindings {
namespace {

PyObject* foreign_make_record = nullptr;
PyObject* class_listener = nullptr;
std::array<unsigned, 2> seen_versions{};

// CPython clears a class's tag at any change, and gives it a new one at the next look-up.
std::array<unsigned, 2> class_versions() {
  return {reinterpret_cast<PyTypeObject*>(logging->logger_class)->tp_version_tag,
          reinterpret_cast<PyTypeObject*>(logging->formatter_class)->tp_version_tag};
}

void apply_extra(PyObject* record, PyObject* extra) {
  const Ref attributes = own(PyObject_GetAttrString(record, "__dict__"));
  const Ref keys = own(PyObject_GetIter(extra));
  while (const Ref key{PyIter_Next(keys.get())}) {
    const bool is_set_by_formatters =
        PyUnicode_Check(key.get()) &&
        (PyUnicode_CompareWithASCIIString(key.get(), "message") == 0 ||
         PyUnicode_CompareWithASCIIString(key.get(), "asctime") == 0);
    const int is_taken = PySequence_Contains(attributes.get(), key.get());
    check(is_taken);
    if (is_set_by_formatters || is_taken == 1) {
      PyErr_Format(PyExc_KeyError, "Attempt to overwrite %R in LogRecord", key.get());
      throw PythonError();
    }
    check(PyObject_SetItem(attributes.get(), key.get(),
                           own(PyObject_GetItem(extra, key.get())).get()));
  }
  if (PyErr_Occurred() != nullptr) throw PythonError();
}

Ref make_by_factory(const RecordArguments& given) {
  const Ref factory = own(PyObject_GetAttr(logging->module.get(), names->factory));
  Ref record = call(factory.get(), given.name, given.level, given.pathname, given.lineno, given.msg,
                    given.args, given.exc_info, given.func, given.sinfo);
  learn_from(record.get(), given);
  if (given.extra != Py_None) apply_extra(record.get(), given.extra);
  return record;
}

Ref make(PyObject* const* args, Py_ssize_t count) {
  RecordArguments given{};
  if (count != 1 + (sizeof(given) / sizeof(PyObject*)))
    own(PyErr_Format(PyExc_TypeError, "makeRecord"));
  std::memcpy(&given, args + 1, sizeof(given));
  notice_class_changes();
  deliver_pending();
  const Ref context = current_context();
  Ref record = foreign_make_record == nullptr ? make_quickly(given, context.get()) : nullptr;
  if (record != nullptr) return record;
  record = foreign_make_record == nullptr ? make_by_factory(given) : own(or_hang_at_exit([&] {
    return PyObject_Vectorcall(foreign_make_record, args, static_cast<std::size_t>(count), nullptr);
  }));
  // After `extra=` has been applied, which would refuse a key that is already there.
  const Ref attributes(PyObject_GenericGetDict(record.get(), nullptr));
  if (attributes == nullptr) {
    PyErr_Clear();  // a factory's record may have no __dict__
  } else {
    check(PyDict_Merge(attributes.get(), context.get(), 0));
  }
  return record;
}

PyObject* make_python_record(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  Ref record;
  return succeeds([&] { record = make(args, count); }) ? record.release() : nullptr;
}

}  // namespace

Ref record_maker(PyObject* original, bool is_loggings_own) {
  static PyMethodDef definition{
      "make_record", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(make_python_record)),
      METH_FASTCALL, nullptr};
  foreign_make_record = is_loggings_own ? nullptr : Py_NewRef(original);
  return own(PyCFunction_New(&definition, nullptr));
}

void set_class_listener(PyObject* changed) {
  class_listener = Py_NewRef(changed);
  seen_versions = {UINT_MAX, UINT_MAX};
}

void notice_class_changes() {
  if (class_listener == nullptr || class_versions() == seen_versions) return;
  // A class with no tag would not show its next change.
  own(PyObject_GetAttr(logging->logger_class, names->handle));
  own(PyObject_GetAttrString(logging->formatter_class, "format"));
  seen_versions = class_versions();
  call(class_listener);
}

}  // namespace hybridlog::bindings
