#include "bindings/stream_layers.h"

#include <utility>

#include "bindings/binding.h"

namespace hybridlog::bindings {
namespace {

// Set once, and never destroyed.
struct Layers {
  py::object recording_write;
  py::object text = py::module_::import("io").attr("TextIOWrapper");
  py::object writer = py::module_::import("io").attr("BufferedWriter");
  py::object random = py::module_::import("io").attr("BufferedRandom");
  py::object file = py::module_::import("io").attr("FileIO");
  py::object buffer = Names::intern("buffer");
  py::object raw = Names::intern("raw");
  py::object write = Names::intern("write");
  py::object is_ours = Names::intern("_hybridlog_passes_on");
};

const Layers* layers = nullptr;

// The class of a stand-in of ours has `_hybridlog_passes_on`, and its `write` is what it replaced.
bool is_stand_in(py::handle write) {
  return py::hasattr(py::type::handle_of(write), layers->is_ours);
}

bool has_patched_write(py::handle layer) {
  const py::object attributes = own(PyObject_GenericGetDict(layer.ptr(), nullptr));
  if (PyDict_GET_SIZE(attributes.ptr()) == 0) return false;
  const Found found = find(attributes, layers->write);
  if (!found) return false;
  auto write = py::reinterpret_borrow<py::object>(found);
  while (!py::type::handle_of(write).is(layers->recording_write)) {
    if (!is_stand_in(write))
      return !PyCFunction_Check(write.ptr()) || PyCFunction_GET_SELF(write.ptr()) != layer.ptr();
    write = write.attr(layers->write);
  }
  return false;
}

// Without pybind11's dispatch, since every record for a console asks.
PyObject* is_plain_stream(PyObject* /*module*/, PyObject* object) {
  const py::handle stream(object);
  bool is_plain = false;
  const bool is_known = succeeds([&] {
    is_plain = py::type::handle_of(stream).is(layers->text) && !has_patched_write(stream) &&
               plain_file_under(stream.attr(layers->buffer));
  });
  return is_known ? py::bool_(is_plain).release().ptr() : nullptr;
}

}  // namespace

py::object plain_file_under(py::object buffer) {
  py::object layer = std::move(buffer);
  const py::handle kind = py::type::handle_of(layer);
  if (kind.is(layers->writer) || kind.is(layers->random)) {
    if (has_patched_write(layer)) return {};
    layer = layer.attr(layers->raw);
  }
  if (!py::type::handle_of(layer).is(layers->file) || has_patched_write(layer)) return {};
  return layer;
}

py::object without_stand_ins(py::object write) {
  while (write && is_stand_in(write)) {
    write = write.attr(layers->write);
    if (PyCFunction_Check(write.ptr())) return {};
  }
  return write;
}

void bind_stream_layers(py::module_& module) {
  if (layers == nullptr) layers = new Layers{module.attr("RecordingWrite")};
  static PyMethodDef definition{"is_plain_stream", is_plain_stream, METH_O, nullptr};
  module.attr(definition.ml_name) = own(PyCFunction_New(&definition, nullptr));
  module.def("plain_file_under", [](const py::object& buffer) {
    const py::object file = plain_file_under(buffer);
    return file ? file : py::none();
  });
}

}  // namespace hybridlog::bindings
