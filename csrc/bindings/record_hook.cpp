#include "bindings/record_hook.h"

#include "bindings/context.h"
#include "bindings/delivery.h"
#include "bindings/make_record.h"
#include "bindings/names.h"

namespace hybridlog::bindings {
namespace {

PyObject* original_make_record = nullptr;
bool original_is_loggings_own = false;

// After `extra=` has been applied, which would refuse a key that is already there.
void add_context(PyObject* record, bool may_have_keys) {
  const Ref context = current_context();
  if (may_have_keys) {
    const Ref attributes(PyObject_GenericGetDict(record, nullptr));
    if (attributes == nullptr) return PyErr_Clear();
    return check(PyDict_Merge(attributes.get(), context.get(), 0));
  }
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(context.get(), &at, &key, &value) != 0;) {
    check(PyObject_SetAttr(record, key, value));
  }
}

PyObject* make_python_record(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                             PyObject* keywords) {
  constexpr Py_ssize_t kExtra = 9;
  Ref record;
  const bool made = succeeds([&] {
    deliver_pending();
    record = own(or_hang_at_exit([&] {
      return PyObject_Vectorcall(original_make_record, args, static_cast<std::size_t>(count),
                                 keywords);
    }));
    add_context(record.get(), keywords != nullptr || (count > kExtra && args[kExtra] != Py_None) ||
                                  !original_is_loggings_own || !logging->has_own_factory());
  });
  return made ? record.release() : nullptr;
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
