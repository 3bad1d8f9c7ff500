// Reads a LogRecord for the core's layouts.
#pragma once

#include <memory>
#include <string>

#include "bindings/state.h"

namespace hybridlog::bindings {

// Holds on to all that record() points to, so the core may use it without the GIL.
class PythonRecord {
 public:
  // `keys` is a tuple of the attributes and fields that the layout needs, each once and interned.
  // None is for JSON, and gives all the fields.
  PythonRecord(py::handle log_record, py::handle keys, std::uint64_t layout_version = 0);

  const core::Record& record() const { return record_; }
  // False if an attribute is missing or of an unusual type, and record() only comes close.
  bool is_exact() const { return exact_; }

 private:
  Found attribute(py::handle key) const { return find(attributes_, key); }
  std::string_view text(py::handle key, bool may_be_none = false);
  std::int64_t integer(py::handle key);
  double real(py::handle key);
  // False if it is no attribute of every record.
  bool read_attribute(py::handle key);
  void read_named_field(py::handle key);
  void read_all_fields();
  void read_place();
  std::string_view context();

  py::object attributes_;
  std::array<py::object, 12> texts_;
  std::size_t text_count_ = 0;
  std::string fields_;
  std::string place_;
  std::shared_ptr<const std::string> context_;
  core::Record record_;
  bool exact_ = true;
};

}  // namespace hybridlog::bindings
