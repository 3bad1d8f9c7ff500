// No Python code runs here, which a debugger would step into and torch.compile would trace.
#include "bindings/prints.h"

#include <frameobject.h>
#include <structmember.h>

#include <csignal>
#include <cstddef>
#include <optional>
#include <utility>

#include "bindings/binding.h"
#include "bindings/stream_layers.h"

namespace hybridlog::bindings {
namespace {

// What it means for a write that a function is on the stack. See _runner/prints.py.
enum class Role : std::uint8_t { Caller, Forwards, Recorded, ReportsException, NotRecorded };

struct Place {
  py::object code;  // which keeps its address taken
  int instruction = 0;
  int descriptor = 0;
  Role role = Role::Caller;
  std::uint32_t site = 0;
};

// Set once, and never destroyed.
struct Prints {
  py::dict roles;
  py::list showing;
  py::object text_stream = py::module_::import("io").attr("TextIOWrapper");
  py::object write = text_stream.attr("write");
  py::object buffer = Names::intern("buffer");
  py::object getsignal = py::module_::import("_signal").attr("getsignal");
  std::array<Place, 1024> places{};  // locked; a new one replaces the one in its slot
  std::atomic<int> printing_process{0};
};

Prints* prints = nullptr;

PyFrameObject* as_frame(py::handle frame) { return reinterpret_cast<PyFrameObject*>(frame.ptr()); }

py::object code_of(py::handle frame) {
  return own(reinterpret_cast<PyObject*>(PyFrame_GetCode(as_frame(frame))));
}

py::object caller_of(py::handle frame) {
  auto* caller = reinterpret_cast<PyObject*>(PyFrame_GetBack(as_frame(frame)));
  return py::reinterpret_steal<py::object>(caller);
}

int instruction_of(py::handle frame) {
#if PY_VERSION_HEX >= 0x030B0000
  return PyFrame_GetLasti(as_frame(frame));
#else
  return as_frame(frame)->f_lasti;
#endif
}

Role role_of(py::handle frame, const std::string& function) {
  const Found name = find(py::object(frame.attr("f_globals")), py::str("__name__"));
  const std::string module =
      name && PyUnicode_Check(name.ptr()) ? text_of(py::reinterpret_borrow<py::object>(name)) : "";
  const std::string package = module.substr(0, module.find('.'));
  for (const std::string& key : {module + ":" + function, package + ":", ":" + function}) {
    if (const Found role = find(prints->roles, to_str(key)))
      return static_cast<Role>(role.cast<int>());
  }
  return Role::Caller;
}

std::pair<Role, std::uint32_t> look_up(py::handle frame, int descriptor) {
  py::object code = code_of(frame);
  const int instruction = instruction_of(frame);
  const std::uintptr_t key = (reinterpret_cast<std::uintptr_t>(code.ptr()) >> 4) * 31;
  Place& slot = prints->places[(key + instruction + descriptor) % prints->places.size()];
  {
    const Locked locked;
    if (slot.code.is(code) && slot.instruction == instruction && slot.descriptor == descriptor)
      return {slot.role, slot.site};
  }
  const std::string function = text_of(code.attr("co_name"));
  const Role role = role_of(frame, function);
  const std::uint32_t site =
      services().captures.print_site(descriptor, text_of(code.attr("co_filename")),
                                     std::max(PyFrame_GetLineNumber(as_frame(frame)), 0), function);
  write_locked(slot, {std::move(code), instruction, descriptor, role, site});
  return {role, site};
}

bool has_signal_handler(const py::list& codes) {
  for (int number = 1; number < NSIG; ++number) {
    const py::object handler = call(prints->getsignal, py::int_(number));
    PyObject* function = handler.ptr();
    if (PyMethod_Check(function)) function = PyMethod_GET_FUNCTION(function);
    if (PyFunction_Check(function) && codes.contains(py::handle(PyFunction_GET_CODE(function))))
      return true;
  }
  return false;
}

// A handler may print by way of any function of the program's, but a signal may also interrupt it.
bool is_called_to_show_record(py::object frame, int descriptor) {
  py::list codes;
  for (; frame; frame = caller_of(frame)) {
    const Role role = look_up(frame, descriptor).first;
    if (role == Role::NotRecorded) return false;
    if (role == Role::Recorded || (role == Role::ReportsException && descriptor == 2))
      return !has_signal_handler(codes);
    codes.append(code_of(frame));
  }
  return false;
}

// Nothing if the files get the text in another way.
std::optional<std::uint32_t> site_of_write(int descriptor) {
  if (state->turns.is_mine() && state->turns.is_in_stream) return std::nullopt;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  std::optional<std::uint32_t> innermost;
  for (; frame; frame = caller_of(frame)) {
    const auto [role, site] = look_up(frame, descriptor);
    if (role == Role::Recorded || role == Role::ReportsException) return std::nullopt;
    if (role != Role::Forwards) {
      const bool may_show_record = PyList_GET_SIZE(prints->showing.ptr()) != 0;
      if (may_show_record && is_called_to_show_record(frame, descriptor)) return std::nullopt;
      return site;
    }
    if (!innermost) innermost = site;
  }
  return innermost ? innermost : services().captures.print_site(descriptor, "python", 0, "");
}

py::object plain_file_of(py::handle stream) {
  return plain_file_under(own(PyObject_GenericGetAttr(stream.ptr(), prints->buffer.ptr())));
}

void record(py::handle stream, int descriptor, PyObject* written) {
  const std::optional<std::uint32_t> site = site_of_write(descriptor);
  if (!site) return;
  auto object = py::reinterpret_borrow<py::object>(written);
  std::string_view text = utf8_of(object);
  if (!plain_file_of(stream)) {
    if (text.find('\n') == std::string_view::npos) return;
    text = "[withheld: code of the program's below the stream may mask this line]\n";
  }
  prints->printing_process.store(state->parts.pid, std::memory_order_relaxed);
  // In pieces, so that a text of any size fits into the buffers.
  for (std::size_t at = 0; at < text.size();) {
    std::size_t size = std::min<std::size_t>(text.size() - at, 32'768);
    while (at + size < text.size() && (text[at + size] & 0xC0) == 0x80) --size;
    if (!services().captures.log_printed(*site, text.substr(at, size)))
      without_gil([] { services().delivery.catch_up(core::kNever, core::kSecond); });
    at += size;
  }
}

// The program's write has worked, whatever becomes of our copy.
void record_quietly(py::handle stream, int descriptor, PyObject* written) {
  if (!succeeds([&] { record(stream, descriptor, written); })) PyErr_Clear();
}

// Takes the place of a stream's `write`. torch.compile would warn of a built-in function.
struct RecordingWrite {
  PyObject_HEAD vectorcallfunc vectorcall;
  // A strong reference would make a cycle, and Python flushes its streams for the last time as it
  // lets go of them.
  PyObject* weak_stream;
  int descriptor;
};

RecordingWrite& as_write(PyObject* self) { return *reinterpret_cast<RecordingWrite*>(self); }

py::object original_of(PyObject* self) {
  return call_method(prints->write, py::str("__get__"), call(as_write(self).weak_stream));
}

PyObject* write(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  py::object stream;
  py::object result;
  const bool is_usual = PyVectorcall_NARGS(count) == 1 && keywords == nullptr;
  const bool is_written = succeeds([&] {
    stream = call(as_write(self).weak_stream);
    result = is_usual ? call(prints->write, stream, py::handle(args[0]))
                      : own(PyObject_Vectorcall(original_of(self).ptr(), args, count, keywords));
  });
  if (is_written && is_usual) record_quietly(stream, as_write(self).descriptor, args[0]);
  return result.release().ptr();
}

// Such as `__name__` and `__self__` are the original's.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* value = PyObject_GenericGetAttr(self, name);
  if (value != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return value;
  PyErr_Clear();
  succeeds([&] { value = PyObject_GetAttr(original_of(self).ptr(), name); });
  return value;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_DECREF(as_write(self).weak_stream);
  type->tp_free(self);
  Py_DECREF(type);
}

py::object make_write_class() {
  const PyCFunction itself = [](PyObject* self, PyObject*) { return Py_NewRef(self); };
  static std::array<PyMethodDef, 3> methods{
      {{"__copy__", itself, METH_NOARGS, nullptr}, {"__deepcopy__", itself, METH_O, nullptr}, {}}};
  static std::array<PyMemberDef, 2> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(RecordingWrite, vectorcall), READONLY,
        nullptr},
       {}}};
  std::array<PyType_Slot, 6> slots{{{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                    {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                                    {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                    {Py_tp_methods, methods.data()},
                                    {Py_tp_members, members.data()},
                                    {}}};
  PyType_Spec spec{
      "hybridlog._native.RecordingWrite", sizeof(RecordingWrite), 0,
      Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      slots.data()};
  return own(PyType_FromSpec(&spec));
}

py::object recording_write(py::handle write_class, const py::object& stream, int descriptor) {
  py::weakref weak_stream(stream);
  py::object made = own(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(write_class.ptr()), 0));
  as_write(made.ptr()).vectorcall = write;
  as_write(made.ptr()).weak_stream = weak_stream.release().ptr();
  as_write(made.ptr()).descriptor = descriptor;
  return made;
}

// For a stream that the program has opened in the place of sys.stdout or sys.stderr. Nothing tells
// of an assignment to those, so TextIOWrapper hands out a `write` that records when it is asked for
// that of such a stream. Unlike a RecordingWrite, it keeps the stream alive as the usual one does.
class ReopenedStreams {
 public:
  static void follow() {
    self = new ReopenedStreams;
    auto* type = reinterpret_cast<PyTypeObject*>(prints->text_stream.ptr());
    self->look_up_ = std::exchange(type->tp_getattro, get_attribute);
    PyType_Modified(type);
  }

 private:
  template <int kDescriptor>
  static PyObject* write(PyObject* stream, PyObject* text) {
    py::object result;
    if (succeeds([&] { result = call(prints->write, py::handle(stream), py::handle(text)); }))
      record_quietly(stream, kDescriptor, text);
    return result.release().ptr();
  }

  static PyObject* get_attribute(PyObject* stream, PyObject* name) {
    PyObject* found = self->look_up_(stream, name);
    const bool is_write = found != nullptr && PyCFunction_Check(found) &&
                          PyCFunction_GET_FUNCTION(found) == self->usual_->ml_meth &&
                          PyCFunction_GET_SELF(found) == stream;
    int descriptor = 0;
    if (is_write && !succeeds([&] { descriptor = self->descriptor_of(stream); })) PyErr_Clear();
    if (descriptor != 1 && descriptor != 2) return found;
    Py_DECREF(found);
    return PyCFunction_New(&self->writes_[descriptor - 1], stream);
  }

  // 0 if it is not in either place, or if code of the program's, which may mask, lies below it.
  int descriptor_of(py::handle stream) const {
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) return 0;  // all share the class
    if (!find(sys_, stdout_).is(stream) && !find(sys_, stderr_).is(stream)) return 0;
    if (!py::type::handle_of(stream).is(prints->text_stream)) return 0;
    const py::object file = plain_file_of(stream);
    return file ? call(fileno_, file).cast<int>() : 0;
  }

  static inline ReopenedStreams* self = nullptr;  // set once, and never destroyed

  getattrofunc look_up_ = nullptr;
  const PyMethodDef* usual_ = reinterpret_cast<PyMethodDescrObject*>(prints->write.ptr())->d_method;
  std::array<PyMethodDef, 2> writes_{
      {{"write", write<1>, METH_O, usual_->ml_doc}, {"write", write<2>, METH_O, usual_->ml_doc}}};
  const py::object sys_ = py::module_::import("sys").attr("__dict__");
  const py::object fileno_ = py::module_::import("io").attr("FileIO").attr("fileno");
  const py::object stdout_ = Names::intern("stdout");
  const py::object stderr_ = Names::intern("stderr");
};

void end_printed_lines() {
  if (prints->printing_process != state->parts.pid) return;
  services().captures.log_printed(services().captures.print_site(1, "python", 0, ""), {});
}

}  // namespace

void bind_prints(py::module_& module) {
  module.def("set_print_roles", [](const py::dict& roles, const py::list& showing) {
    if (prints != nullptr) return;
    prints = new Prints{roles, showing};
    ReopenedStreams::follow();
  });
  const py::handle write_class = make_write_class().release();
  module.attr("RecordingWrite") = write_class;
  module.def("recording_write", [write_class](const py::object& stream, int descriptor) {
    return recording_write(write_class, stream, descriptor);
  });
  module.def("end_printed_lines", end_printed_lines);
}

}  // namespace hybridlog::bindings
