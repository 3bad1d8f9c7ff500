#include "bindings/held_objects.h"

#include <array>

namespace hybridlog::bindings {
namespace {

// Each reference that may lead to an object of the program's. A visit too many is a crash.
template <class Visit>
void for_each_held(const Visit& visit) {
  const auto each = [&](const auto&... objects) { (visit(objects), ...); };
  const Logging& logging = state->logging;
  each(logging.module, logging.record_class, logging.logger_class, logging.stream_handler_class,
       logging.file_handler_class, logging.null_class, logging.get_logger, logging.level_names,
       logging.root, logging.loggers);
  const Package& package = state->package;
  each(package.kept, package.encode_json, package.keep_waiting, package.waits_for_reader,
       package.may_have_moved_on, package.write_plainly, package.report_write_error,
       package.standard_handlers, package.follow_patches, package.follow_streams,
       package.follow_levels, package.plain_make_record, package.swap_frame_hook,
       package.shared_streams, package.assign_to_logger, package.look_at_collectives,
       package.mirrored_attributes, package.changed_loggers, package.plain_classes,
       package.list_class, package.list_owners, package.screened_loggers, state->thread_variables);
  for (const Context& context : state->contexts) visit(context.fields);
  for (const auto& [site, prepared] : state->parts.prepared) visit(prepared.attributes);
  for (const Tracked* one = state->patches.first; one != nullptr; one = one->next) {
    visit(one->owner);
    for (const py::object& value : one->values) visit(value);
  }
  for (const auto& values : state->patches.replaced)
    for (const py::object& value : values) visit(value);
  for (const auto& list : state->wrappers.lists)
    for (const auto& [owner, word] : *list) visit(owner);
}

// To the collector, an owner of all those that only it refers to itself, and so is garbage. It has
// no tp_clear, so the state stays valid for a finalizer that calls one of our hooks.
int traverse(PyObject* self, visitproc visit, void* argument) {
  int result = visit(self, argument);
  for_each_held([&](py::handle object) {
    if (result == 0 && object) result = visit(object.ptr(), argument);
  });
  return result;
}

}  // namespace

// The interpreter's dict is cleared after the modules, and just before the last collection.
void give_up_held_objects_at_exit() {
  static std::array<PyType_Slot, 2> slots{{{Py_tp_traverse, reinterpret_cast<void*>(traverse)}}};
  static PyType_Spec spec{
      "hybridlog._native.Owner", sizeof(PyObject), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  const PyCapsule_Destructor make_owner = [](PyObject* capsule) {
    auto* type = static_cast<PyTypeObject*>(PyCapsule_GetPointer(capsule, nullptr));
    if (PyType_GenericAlloc(type, 0) == nullptr) PyErr_Clear();
  };
  PyObject* type = own(PyType_FromSpec(&spec)).release().ptr();
  const py::object end = own(PyCapsule_New(type, nullptr, make_owner));
  py::handle(PyInterpreterState_GetDict(PyInterpreterState_Get()))["hybridlog"] = end;
}

}  // namespace hybridlog::bindings
