#include "bindings/handler_hook.h"

namespace hybridlog::bindings {
namespace {

bool has_no_setattr_behind(PyObject* handler_class, PyObject* handler) {
  PyObject* classes = Py_TYPE(handler)->tp_mro;
  for (Py_ssize_t i = PyTuple_GET_SIZE(classes) - 1; i >= 0; --i) {
    PyObject* base = PyTuple_GET_ITEM(classes, i);
    if (base == handler_class) return true;
    if (reinterpret_cast<PyTypeObject*>(base)->tp_setattro != PyObject_GenericSetAttr) break;
  }
  return false;
}

// `settings` has the arguments of make_handler_hook().
PyObject* set_handler_attribute(PyObject* settings, PyObject* const* args, Py_ssize_t count) {
  PyObject* handler_class = PyTuple_GET_ITEM(settings, 0);
  if (count == 3 && PyUnicode_CheckExact(args[1]) &&
      PySet_Contains(PyTuple_GET_ITEM(settings, 1), args[1]) == 0 &&
      !PyObject_TypeCheck(args[2], reinterpret_cast<PyTypeObject*>(handler_class)) &&
      has_no_setattr_behind(handler_class, args[0])) {
    return PyObject_GenericSetAttr(args[0], args[1], args[2]) == 0 ? Py_NewRef(Py_None) : nullptr;
  }
  return PyObject_Vectorcall(PyTuple_GET_ITEM(settings, 2), args, static_cast<std::size_t>(count),
                             nullptr);
}

}  // namespace

py::object make_handler_hook(const py::type& handler_class, const py::frozenset& names,
                             const py::object& assign) {
  static PyMethodDef definition{
      "__setattr__", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(set_handler_attribute)),
      METH_FASTCALL, nullptr};
  const py::tuple settings = py::make_tuple(handler_class, names, assign);
  return own(PyInstanceMethod_New(own(PyCFunction_New(&definition, settings.ptr())).ptr()));
}

}  // namespace hybridlog::bindings
