#include "bindings/fields.h"

#include <optional>

#include "bindings/patches.h"
#include "core/format/encode.h"

namespace hybridlog::bindings {
namespace {

using core::Tag;

void encode_text(std::string& out, Tag tag, py::object text) {
  core::encode_bytes(out, tag, utf8_of(text));
}

py::object to_object(const core::Value& raw) {
  double number = 0;
  core::Value value;
  GuardedText bytes;
  {
    const Locked locked;
    value = state->core.delivery.field_value(raw, number);
    bytes = value.bytes;
  }
  value.bytes = bytes;
  switch (value.tag) {
    case Tag::Bool:
      return py::bool_(value.as_bool());
    case Tag::Int:
      return py::int_(value.as<std::int64_t>());
    case Tag::UInt:
      return py::int_(value.as<std::uint64_t>());
    case Tag::Double:
      return py::float_(number);
    default:
      return to_str(value.bytes);
  }
}

// The caller lets go of it, since a __del__ may log.
std::optional<Context> take_context_before(std::uint64_t version) {
  const Locked locked;
  if (state->contexts.front().version >= version) return std::nullopt;
  std::optional<Context> unused = std::move(state->contexts.front());
  state->contexts.pop_front();
  return unused;
}

}  // namespace

py::object to_str(std::string_view text) {
  return own(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

std::string_view utf8_of(py::object& text) {
  Py_ssize_t size = 0;
  if (const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return {bytes, static_cast<std::size_t>(size)};
  }
  PyErr_Clear();
  text = own(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(text.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(text.ptr()))};
}

void encode_field(std::string& out, py::handle key, py::handle value) {
  encode_text(out, Tag::Key, py::str(key));
  PyObject* object = value.ptr();
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return core::encode_scalar(out, Tag::Int, number);
  }
  if (PyBool_Check(object)) {
    core::encode_scalar(out, Tag::Bool, object == Py_True);
  } else if (PyFloat_CheckExact(object)) {
    core::encode_scalar(out, Tag::Double, PyFloat_AS_DOUBLE(object));
  } else if (PyUnicode_CheckExact(object) &&
             PyUnicode_GET_LENGTH(object) < static_cast<Py_ssize_t>(abi::kMessageLimit / 8)) {
    encode_text(out, Tag::String, py::str(value));  // a longer one might be cut, as native text is
  } else {
    encode_text(out, Tag::Json, call(state->package.encode_json, value));
  }
}

void decode_fields(std::string_view values, py::handle attributes) {
  core::ValueReader reader(values);
  for (core::Value field; reader.next_field(field);) {
    const py::object key = core::is_record_attribute(field.key)
                               ? to_str(std::string(field.key) + "_")
                               : to_str(field.key);
    put(attributes, key, to_object(field));
  }
}

void set_context(int rank, const py::dict& fields) {
  look_for_patches();  // so that a kernel which hangs in this step finds them known
  std::string bytes;
  for (const auto& [key, value] : fields) encode_field(bytes, key, value);
  Context context{1, fields, std::make_shared<const std::string>(bytes)};
  decltype(RecordParts::prepared) outdated;  // it ends last, since a value's __del__ may log
  {
    const Locked locked;
    if (!state->contexts.empty()) context.version = state->contexts.back().version + 1;
    state->contexts.push_back(context);
    outdated.swap(state->parts.prepared);
  }
  without_gil([&] { state->core.config.set_context(rank, std::move(bytes), context.version); });
  const std::uint64_t oldest = state->core.delivery.oldest_context();
  while (take_context_before(oldest)) continue;
}

py::object context_of(std::uint64_t version) {
  const Locked locked;
  const std::uint64_t first = state->contexts.front().version;
  return state->contexts[version > first ? version - first : 0].fields;
}

}  // namespace hybridlog::bindings
