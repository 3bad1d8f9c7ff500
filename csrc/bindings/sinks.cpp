#include "bindings/sinks.h"

#include <optional>
#include <tuple>

#include "bindings/binding.h"
#include "bindings/python_record.h"

namespace hybridlog::bindings {
namespace {

using core::Share;
using core::SinkId;

std::vector<core::Piece> pieces_of(const py::list& pieces) {
  std::vector<core::Piece> all;
  for (const py::handle piece : pieces) {
    const auto [conversion, text, spec] = piece.cast<std::tuple<char, py::str, py::str>>();
    all.push_back({conversion, text_of(text), text_of(spec)});
  }
  return all;
}

void configure_standard_sink(SinkId id, int level, const py::list& pieces, std::string date_format,
                             bool utc, int descriptor, double patience, std::uint32_t batch,
                             const py::list& layers) {
  core::SinkSettings settings;
  settings.level = level;
  settings.layout = {false, pieces_of(pieces), std::move(date_format), utc};
  settings.standard = {static_cast<core::Nanoseconds>(patience * core::kSecond), batch, {}};
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const py::tuple layer = layers[i];
    const auto* attributes = reinterpret_cast<PyDictObject*>(layer[0].cast<py::dict>().ptr());
    settings.standard.stream.at(i) = {&attributes->ma_used, layer[1].cast<std::ptrdiff_t>()};
  }
  without_gil([&] {
    services().sinks.configure_sink(id, settings);
    services().sinks.borrow_stream(id, descriptor);
  });
}

void configure_sink(SinkId id, int level, bool native, std::size_t follows, bool json,
                    const py::list& pieces, std::string date_format, bool utc,
                    bool shows_missing_fields, bool terminal, std::string line_prefix,
                    bool takes_events, bool shares_stream, bool buffered, std::uint8_t share,
                    bool follows_program, std::uint64_t layout_version) {
  const std::array<bool (*)(), 3> checks{nullptr, is_expected_stream<1>, is_expected_stream<2>};
  const core::SinkSettings settings{
      level,
      native,
      checks.at(follows),
      {json, pieces_of(pieces), std::move(date_format), utc, terminal, shows_missing_fields},
      std::move(line_prefix),
      takes_events,
      shares_stream,
      buffered,
      static_cast<Share>(share),
      follows_program,
      layout_version};
  without_gil([&] { services().sinks.configure_sink(id, settings); });
}

// 0 unless it is the native record that is being handled.
core::Serial serial_of(py::handle record) {
  const Locked locked;
  return record.is(state->turns.record) ? state->turns.queued.entry.facts.serial : 0;
}

// Whether the consumer has dealt with it for that sink. Nothing, unless it is the native record
// that is being handled.
std::optional<bool> is_settled(py::handle record, SinkId id) {
  const Locked locked;
  if (!record.is(state->turns.record)) return std::nullopt;
  return state->turns.queued.entry.is_settled(id);
}

template <std::string_view (core::Delivery::*lay_out)(const core::Record&)>
py::object as_text(py::handle record) {
  const PythonRecord reader(record, Py_None);
  return to_str([&] {
    const Locked locked;
    return GuardedText((services().delivery.*lay_out)(reader.record()));
  }());
}

// As `logging` does. Signal handlers run meanwhile, and Ctrl-C ends it.
void wait_for_reader(std::optional<SinkId> id, bool even_if_own) {
  bool is_interrupted = false;
  const auto goes_on = [&] {
    const PyGILState_STATE gil = or_hang_at_exit(PyGILState_Ensure);
    is_interrupted = PyErr_CheckSignals() != 0;
    PyGILState_Release(gil);
    return !is_interrupted;
  };
  without_gil([&] { services().sinks.wait_for_reader(id, {even_if_own, goes_on}); });
  if (is_interrupted) throw py::error_already_set();
}

template <class Write>
bool write_and_wait(SinkId id, const Write& write) {
  const core::Written written = without_gil(write);
  if (written == core::Written::OnceRead) wait_for_reader(id, true);
  return written != core::Written::No;
}

bool write_record(SinkId id, py::handle record, py::handle keys, std::uint64_t layout_version) {
  const PythonRecord reader(record, keys, layout_version);
  if (!reader.is_exact() && !keys.is_none()) return false;
  const core::Serial serial = serial_of(record);
  core::SinkControl& sinks = services().sinks;
  return sinks.try_to_buffer(id, reader.record(), serial) ||
         write_and_wait(id, [&] { return sinks.write_record(id, reader.record(), serial); });
}

bool is_for_history(py::handle attributes) {
  auto name = py::reinterpret_borrow<py::object>(find(attributes, state->names.name));
  const Found level = find(attributes, state->names.levelno);
  if (!name || !level || !PyUnicode_Check(name.ptr()) || !PyLong_Check(level.ptr())) return false;
  int overflow = 0;
  const long number = PyLong_AsLongAndOverflow(level.ptr(), &overflow);
  return overflow == 0 && number == static_cast<int>(number) &&
         services().sinks.is_for_history(utf8_of(name), static_cast<int>(number));
}

bool is_for(SinkId id, std::uint8_t share_number, py::handle record) {
  // The levels may have changed since, so the consumer has decided about the history too.
  if (const std::optional<bool> settled = is_settled(record, id)) return !*settled;
  const auto share = static_cast<Share>(share_number);
  return share == Share::All || (share == Share::History) == is_for_history(dict_of(record));
}

bool handle_record(py::handle handler, py::handle record) {
  follow_patches();  // not every record comes by way of makeRecord
  const py::object route = handler.attr(state->names.route);
  const auto part = [&](Py_ssize_t index) { return PyTuple_GET_ITEM(route.ptr(), index); };
  const auto id = static_cast<SinkId>(PyLong_AsLong(part(0)));
  if (!is_for(id, static_cast<std::uint8_t>(PyLong_AsLong(part(1))), record)) return true;
  if (part(2) != Py_True) return false;
  const Found error = find(dict_of(record), state->names.exc_info);
  return (!error || error.is_none()) &&
         write_record(id, record, part(3), PyLong_AsUnsignedLongLong(part(4)));
}

// It runs in each of Python's log calls, where pybind11's dispatch would show.
PyObject* handle_record_quickly(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  if (count != 2) return PyErr_Format(PyExc_TypeError, "expected 2 arguments, got %zd", count);
  bool is_done = false;
  if (!succeeds([&] { is_done = handle_record(args[0], args[1]); })) return nullptr;
  return Py_NewRef(is_done ? Py_True : Py_False);
}

}  // namespace

void bind_sinks(py::module_& module) {
  static std::array<PyMethodDef, 2> quick{
      {{"handle_record",
        reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(handle_record_quickly)),
        METH_FASTCALL, nullptr},
       {}}};
  if (PyModule_AddFunctions(module.ptr(), quick.data()) != 0) throw py::error_already_set();
  module.def("add_sink", released(services().sinks, &core::SinkControl::add_sink));
  module.def("configure_sink", configure_sink);
  module.def("configure_standard_sink", configure_standard_sink);
  module.def("use_stream", released(services().sinks, &core::SinkControl::use_stream));
  module.def("use_file", released(services().sinks, &core::SinkControl::use_file));
  module.def("set_size_cap", released(services().sinks, &core::SinkControl::set_size_cap));
  module.def("use_history",
             [](SinkId id, const std::string& path, std::uint64_t capacity, bool is_new_attempt) {
               const core::history::Opened opened = without_gil([&] {
                 return services().sinks.use_history(id, path, capacity, is_new_attempt);
               });
               return py::make_tuple(opened.error, opened.set_aside);
             });
  module.def("flush_sink", released(services().sinks, &core::SinkControl::flush_sink));
  module.def("close_sink", released(services().sinks, &core::SinkControl::close_sink));
  module.def("destroy_sink", released(services().sinks, &core::SinkControl::destroy_sink));
  module.def("wait_for_reader", [](std::optional<SinkId> id) { wait_for_reader(id, false); });
  module.def("is_read_here", released(services().sinks, &core::SinkControl::is_read_here));
  module.def("is_for", is_for);
  module.def("write_record", write_record);
  module.def("write_line", [](SinkId id, const py::object& line, int level, py::handle record) {
    const std::string text =
        PyBytes_Check(line.ptr()) ? line.cast<std::string>() : text_of(py::str(line));
    const core::Serial serial = serial_of(record);
    write_and_wait(id, [&] { return services().sinks.write_line(id, text, level, serial); });
  });
  module.def("write_event", [](int level, const py::str& message, const std::string& event,
                               const py::str& exception) {
    const std::array<std::string, 2> texts{text_of(message), text_of(exception)};
    without_gil([&] { services().sinks.write_event({level, texts[0], event, texts[1]}); });
  });
  module.def("to_json", as_text<&core::Delivery::to_json>);
  module.def("shown_fields", as_text<&core::Delivery::shown_fields>);
}

}  // namespace hybridlog::bindings
