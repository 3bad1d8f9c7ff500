#include "bindings/record_hook.h"

#include <cstring>

#include "bindings/context.h"
#include "bindings/delivery.h"
#include "bindings/make_record.h"
#include "bindings/quick_record.h"

namespace hybridlog::bindings {
namespace {

PyObject* original_make_record = nullptr;
bool original_is_loggings_own = false;

Ref make(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  deliver_pending();
  const Ref context = current_context();
  RecordArguments call{};
  const bool is_as_logger_calls_it = original_is_loggings_own && keywords == nullptr &&
                                     count == 1 + (sizeof(call) / sizeof(PyObject*));
  if (is_as_logger_calls_it) {
    std::memcpy(&call, args + 1, sizeof(call));
    if (Ref record = make_quickly(call, context.get())) return record;
  }
  Ref record = own(or_hang_at_exit([&] {
    return PyObject_Vectorcall(original_make_record, args, static_cast<std::size_t>(count),
                               keywords);
  }));
  if (is_as_logger_calls_it) learn_from(record.get(), call);
  // After `extra=` has been applied, which would refuse a key that is already there.
  const Ref attributes(PyObject_GenericGetDict(record.get(), nullptr));
  if (attributes == nullptr) {
    PyErr_Clear();  // a factory's record may have no __dict__
  } else {
    check(PyDict_Merge(attributes.get(), context.get(), 0));
  }
  return record;
}

PyObject* make_python_record(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                             PyObject* keywords) {
  Ref record;
  return succeeds([&] { record = make(args, count, keywords); }) ? record.release() : nullptr;
}

}  // namespace

Ref wrap_make_record(PyObject* original, bool is_loggings_own) {
  static PyMethodDef definition{
      "makeRecord", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(make_python_record)),
      METH_FASTCALL | METH_KEYWORDS,
      "makeRecord(self, name, level, fn, lno, msg, args, exc_info, func=None, extra=None, "
      "sinfo=None)\n--\n\nMake a LogRecord, with the rank and the context."};
  original_make_record = Py_NewRef(original);
  original_is_loggings_own = is_loggings_own;
  PyObject* function = own(PyCFunction_New(&definition, nullptr)).release();
  if (is_loggings_own) set_plain_make_record(function);
  return own(PyInstanceMethod_New(function));
}

}  // namespace hybridlog::bindings
