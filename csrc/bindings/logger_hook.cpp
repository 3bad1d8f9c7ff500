#include "bindings/logger_hook.h"

namespace hybridlog::bindings {
namespace {

void store(py::handle owner, py::handle name, py::handle value) {
  if (PyObject_GenericSetAttr(owner.ptr(), name.ptr(), value.ptr()) != 0)
    throw py::error_already_set();
}

// A mixin behind Logger may have a __setattr__ of its own.
bool has_mixin(py::handle logger) {
  PyObject* classes = Py_TYPE(logger.ptr())->tp_mro;
  return read_locked(state->logging.logger_class).ptr() !=
         PyTuple_GET_ITEM(classes, PyTuple_GET_SIZE(classes) - 3);
}

bool is_in_tree(py::handle logger) {
  if (logger.is(read_locked(state->logging.root))) return true;
  PyObject* found = nullptr;  // by a look-up that makes no AttributeError, which would be slow
#if PY_VERSION_HEX >= 0x030D0000
  PyObject_GetOptionalAttr(logger.ptr(), state->names.name.ptr(), &found);
#else
  _PyObject_LookupAttr(logger.ptr(), state->names.name.ptr(), &found);
#endif
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  const auto name = py::reinterpret_steal<py::object>(found);
  return name && PyUnicode_Check(found) &&
         find(read_locked(state->logging.loggers), name).is(logger);
}

// Whether it has just been made, and is all that the core takes a logger to be until told.
bool is_new_and_plain(py::handle logger) {
  const Names& names = state->names;
  const auto get = [&](const py::object& name) { return py::getattr(logger, name, Py_Ellipsis); };
  const auto is_empty = [](const py::object& list) {
    return PyList_CheckExact(list.ptr()) && PyList_GET_SIZE(list.ptr()) == 0;
  };
  return PySet_Contains(state->package.plain_classes.ptr(), py::type::handle_of(logger).ptr()) ==
             1 &&
         get(names.parent).is_none() && !logger.is(read_locked(state->logging.root)) &&
         get(names.level).is(py::int_(0)) && get(names.propagate).ptr() == Py_True &&
         get(names.disabled).ptr() == Py_False && is_empty(get(names.handlers)) &&
         is_empty(get(names.filters)) &&
         PySet_Contains(state->package.changed_loggers.ptr(), get(names.name).ptr()) == 0;
}

void observe_lists(py::handle logger) {
  const Names& names = state->names;
  for (const py::object* name : {&names.handlers, &names.filters}) {
    const py::object list = logger.attr(*name);
    adopt_list(list);
    put(state->package.list_owners, own(PyLong_FromVoidPtr(list.ptr())), logger.attr(names.name));
  }
}

void assign(py::handle logger, py::handle name, py::handle value) {
  const Package& package = state->package;
  if (!has_mixin(logger)) {
    // True for the attributes that every logger has, and False for methods.
    PyObject* const is_data =
        PyUnicode_CheckExact(name.ptr()) ? find(package.mirrored_attributes, name).ptr() : Py_False;
    if (is_data == nullptr || (is_data == Py_True && !is_in_tree(logger)))
      return store(logger, name, value);
    if (name.is(state->names.parent) && is_new_and_plain(logger)) {
      observe_lists(logger);
      return store(logger, name, value);
    }
  }
  call(read_locked(package.assign_to_logger), logger, name, value);
}

PyObject* set_attribute(PyObject* logger, PyObject* const* args, Py_ssize_t count) {
  if (count != 2) return PyErr_Format(PyExc_TypeError, "expected 2 arguments, got %zd", count);
  return succeeds([&] { assign(logger, args[0], args[1]); }) ? Py_NewRef(Py_None) : nullptr;
}

}  // namespace

// A copy would not do, since the program may keep the list that it has assigned, and change it. The
// class adds no field to a list, so this is all that assigning __class__ would do.
void adopt_list(py::handle list) {
  if (!PyList_CheckExact(list.ptr())) return;
  Py_SET_TYPE(list.ptr(),
              reinterpret_cast<PyTypeObject*>(state->package.list_class.inc_ref().ptr()));
}

py::object make_logger_hook() {
  static PyMethodDef definition{
      "__setattr__", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(set_attribute)),
      METH_FASTCALL, nullptr};
  return own(PyDescr_NewMethod(
      reinterpret_cast<PyTypeObject*>(read_locked(state->logging.logger_class).ptr()),
      &definition));
}

}  // namespace hybridlog::bindings
