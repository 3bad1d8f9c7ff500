#include "bindings/python_record.h"

#include <type_traits>

#include "bindings/fields.h"

namespace hybridlog::bindings {

PythonRecord::PythonRecord(py::handle log_record, py::handle keys, std::uint64_t layout_version) {
  record_.layout_version = layout_version;
  const Names& names = state->names;
  const py::object message = call_method(log_record, names.get_message);
  attributes_ = dict_of(log_record);
  put(attributes_, names.message, message);  // as Formatter does
  record_.message = text(names.message);
  record_.level = integer(names.levelno);
  record_.exception = text(names.exc_text, true);
  record_.stack = text(names.stack_info, true);
  if (!keys.is_none()) {
    for (const py::handle key : py::reinterpret_borrow<py::tuple>(keys)) {
      if (key.is_none()) {  // it comes last, and stands for all the fields
        fields_.clear();
        read_all_fields();
      } else if (key.is(names.true_rank)) {
        read_place();
      } else if (!read_attribute(key)) {
        read_named_field(key);
      }
    }
  } else {
    for (const py::object* key :
         {&names.created, &names.levelname, &names.name, &names.pathname, &names.func_name,
          &names.lineno, &names.thread, &names.thread_name, &names.process}) {
      read_attribute(*key);
    }
    read_all_fields();
  }
  record_.fields = fields_;
  // One that was not tagged as it was made.
  if (!attribute(names.local_rank) || !attribute(names.world_size)) record_.context = context();
}

std::string_view PythonRecord::context() {
  if (context_ == nullptr) context_ = present_context(&Context::encoded);
  return *context_;
}

// A field may have the name `rank`. Only another process's record knows better than we do.
void PythonRecord::read_place() {
  if (!record_.place.empty()) return;
  const Names& names = state->names;
  const Found process = attribute(names.process);
  if (process && PyLong_CheckExact(process.ptr()) && integer(names.process) != state->parts.pid) {
    for (const py::object* key : {&names.rank, &names.local_rank, &names.world_size}) {
      if (const Found value = attribute(*key)) encode_field(place_, *key, value);
    }
  }
  record_.place = place_.empty() ? context() : place_.insert(0, context());
}

bool PythonRecord::read_attribute(py::handle key) {
  const Names& names = state->names;
  const auto into = [&](const py::object& name, auto& place) {
    if (!key.is(name)) return false;
    using Type = std::remove_reference_t<decltype(place)>;
    if constexpr (std::is_same_v<Type, double>) {
      place = real(key);
    } else if constexpr (std::is_integral_v<Type>) {
      place = static_cast<Type>(integer(key));
    } else {
      place = text(key);
    }
    return true;
  };
  core::Record& record = record_;
  return key.is(names.message) || key.is(names.levelno) || into(names.created, record.created) ||
         into(names.msecs, record.msecs) || into(names.levelname, record.level_name) ||
         into(names.name, record.logger) || into(names.filename, record.filename) ||
         into(names.lineno, record.line) || into(names.func_name, record.function) ||
         into(names.pathname, record.file) || into(names.module, record.module) ||
         into(names.relative_created, record.relative) || into(names.thread, record.thread) ||
         into(names.thread_name, record.thread_name) || into(names.process, record.pid) ||
         into(names.process_name, record.process_name);
}

std::string_view PythonRecord::text(py::handle key, bool may_be_none) {
  const Found found = attribute(key);
  PyObject* value = found.ptr();
  const bool is_none = value == nullptr || value == Py_None;
  exact_ = exact_ && (is_none ? may_be_none : PyUnicode_CheckExact(value));
  if (is_none) return {};
  return utf8_of(texts_.at(text_count_++) = py::str(py::reinterpret_borrow<py::object>(value)));
}

std::int64_t PythonRecord::integer(py::handle key) {
  const Found found = attribute(key);
  PyObject* value = found.ptr();
  int overflow = 0;
  const bool is_integer = value != nullptr && PyLong_Check(value);
  const std::int64_t number = is_integer ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
  exact_ = exact_ && is_integer && PyLong_CheckExact(value) && overflow == 0 && number >= 0;
  return number;
}

double PythonRecord::real(py::handle key) {
  const Found found = attribute(key);
  PyObject* value = found.ptr();
  if (value == nullptr || !PyFloat_Check(value)) {
    exact_ = false;
    return static_cast<double>(integer(key));
  }
  const double number = PyFloat_AS_DOUBLE(value);
  // Python's own dates end with the year 9999.
  exact_ = exact_ && number >= 0 && number < (key.is(state->names.msecs) ? 1e3 : 2e11);
  return number;
}

void PythonRecord::read_named_field(py::handle key) {
  const Found found = attribute(key);
  PyObject* value = found.ptr();
  if (value == nullptr) return;
  // Only Python can print any other object, and JSON of it would be wasted.
  if (PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyFloat_CheckExact(value) ||
      PyBool_Check(value)) {
    encode_field(fields_, key, py::reinterpret_borrow<py::object>(value));
  } else {
    exact_ = false;
  }
}

void PythonRecord::read_all_fields() {
  read_place();
  // A copy: encoding an object runs Python, which may change the record.
  for (const auto& [key, value] : py::dict(own(PyDict_Copy(attributes_.ptr())))) {
    if (!PyUnicode_CheckExact(key.ptr()) ||
        PySet_Contains(state->record_attributes.ptr(), key.ptr()) != 1) {
      encode_field(fields_, key, value);
    }
  }
}

}  // namespace hybridlog::bindings
