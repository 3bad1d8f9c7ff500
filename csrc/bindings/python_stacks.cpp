// Reads Python's stacks without the GIL, which a thread that hangs or crashes may hold.
//
// CPython has no public way to do that. So this file includes its private headers, for the
// layout of a frame. It only ever works on copies, and checks the type of each object.
#define Py_BUILD_CORE_MODULE
#include "bindings/python_stacks.h"

#include <Python.h>
#include <frameobject.h>
#include <pthread.h>

#if PY_VERSION_HEX >= 0x03100000
#define HYBRIDLOG_KNOWS_FRAMES 0
#else
#define HYBRIDLOG_KNOWS_FRAMES 1
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#endif
#if PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#endif
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <optional>

#include "bindings/line_table.h"

namespace hybridlog::bindings {

#if HYBRIDLOG_KNOWS_FRAMES
namespace {

using core::Address;
using core::address_of;
using core::peek;
using core::PythonText;

constexpr std::size_t kDeepest = 1000;  // as by default in Python
constexpr std::size_t kLongestLineTable = std::size_t{1} << 20;
constexpr std::size_t kMostHashedFrames = 24;
constexpr std::size_t kMostTracebackFrames = 32;
constexpr int kMostExceptions = 4;

template <class Object>
bool peek_object(Address from, Object& object, const PyTypeObject& type) {
  return peek(from, object) && reinterpret_cast<PyObject*>(&object)->ob_type == &type;
}

std::optional<PythonText> text_at(const void* string) {
  PyASCIIObject head{};
  if (!peek_object(address_of(string), head, PyUnicode_Type) || !head.state.compact) return {};
  const std::size_t width = head.state.kind;
  if (width != 1 && width != 2 && width != 4) return {};
  const std::size_t size = head.state.ascii ? sizeof(head) : sizeof(PyCompactUnicodeObject);
  return PythonText{address_of(string) + size, static_cast<std::size_t>(head.length), width};
}

int line_of(const PyCodeObject& code, std::int64_t offset, core::PythonStackVisitor& visitor) {
  PyVarObject table{};
  if (!peek_object(address_of(code.co_linetable), table, PyBytes_Type)) return 0;
  const Address bytes = address_of(code.co_linetable) + offsetof(PyBytesObject, ob_sval);
  const std::size_t wanted = std::min(static_cast<std::size_t>(table.ob_size), kLongestLineTable);
  char* const copy = visitor.room_for(wanted);
  if (copy == nullptr) return 0;
  return line_at({copy, core::peek_some(bytes, copy, wanted)}, code.co_firstlineno, offset);
}

struct Frame {
  Address previous = 0;
  Address code = 0;         // 0 for one that only marks where native code has called Python
  std::int64_t offset = 0;  // of the instruction that it is at, in bytes
};

#if PY_VERSION_HEX < 0x030B0000

constexpr std::size_t kFrameSize = offsetof(PyFrameObject, f_localsplus);

std::optional<Frame> frame_at(Address address) {
  PyFrameObject frame{};
  if (!peek_object(address, frame, PyFrame_Type)) return {};
  return Frame{address_of(frame.f_back), address_of(frame.f_code), std::int64_t{2} * frame.f_lasti};
}

std::optional<Frame> frame_of_object(const PyFrameObject* object) {
  return frame_at(address_of(object));
}

struct FrameReader {
  explicit FrameReader(const PyThreadState& /*thread*/) {}
  static std::optional<Frame> read(Address address) { return frame_at(address); }
};

#else

Address first_instruction(Address code, [[maybe_unused]] const _PyInterpreterFrame& frame) {
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
  // Each thread runs a copy of its own.
  Address copies = 0;
  Address own = 0;
  peek(code + offsetof(PyCodeObject, co_tlbc), copies);
  peek(copies + offsetof(_PyCodeArray, entries) + (frame.tlbc_index * sizeof(Address)), own);
  return own;
#else
  return code + offsetof(PyCodeObject, co_code_adaptive);
#endif
}

constexpr std::size_t kFrameSize = offsetof(_PyInterpreterFrame, localsplus);

Frame frame_of(const _PyInterpreterFrame& frame) {
  if (frame.owner > FRAME_OWNED_BY_FRAME_OBJECT) return Frame{address_of(frame.previous)};
#if PY_VERSION_HEX >= 0x030E0000
  const Address code = frame.f_executable.bits & ~Address{3};
  const Address instruction = address_of(frame.instr_ptr);
#elif PY_VERSION_HEX >= 0x030D0000
  const Address code = address_of(frame.f_executable);
  const Address instruction = address_of(frame.instr_ptr);
#else
  const Address code = address_of(frame.f_code);
  const Address instruction = address_of(frame.prev_instr);
#endif
  return Frame{address_of(frame.previous), code,
               static_cast<std::int64_t>(instruction - first_instruction(code, frame))};
}

std::optional<Frame> frame_at(Address address) {
  _PyInterpreterFrame frame{};
  if (core::peek_some(address, &frame, kFrameSize) != kFrameSize) return {};
  return frame_of(frame);
}

std::optional<Frame> frame_of_object(const PyFrameObject* object) {
  Address frame = 0;
  peek(address_of(object) + offsetof(PyFrameObject, f_frame), frame);
  return frame_at(frame);
}

// Most of a thread's frames lie side by side, with the callers below, so one system call gets many.
class FrameReader {
 public:
  explicit FrameReader(const PyThreadState& thread)
      : bottom_(address_of(thread.datastack_chunk)), top_(address_of(thread.datastack_limit)) {}

  std::optional<Frame> read(Address address) {
    const Address end = address + kFrameSize;
    if (address < bottom_ || address >= top_) return frame_at(address);
    if (address < start_ || end > end_) {
      start_ = end - std::min(end - bottom_, copy_.size());
      end_ = start_ + core::peek_some(start_, copy_.data(), end - start_);
      if (end_ != end) return {};
    }
    _PyInterpreterFrame frame{};
    std::memcpy(&frame, &copy_[address - start_], kFrameSize);
    return frame_of(frame);
  }

 private:
  const Address bottom_;
  const Address top_;
  Address start_ = 0;
  Address end_ = 0;
  std::array<char, 2048> copy_;
};

#endif

void visit_frame(core::PythonFrame frame, core::PythonStackVisitor& visitor) {
  PyCodeObject code{};
  if (!peek_object(frame.code, code, PyCode_Type)) return;
  const auto file = text_at(code.co_filename);
  const auto function = text_at(code.co_name);
  if (file && function) visitor.frame(*file, line_of(code, frame.offset, visitor), *function);
}

std::optional<std::uint32_t> read_argument(core::PythonFrame frame, std::size_t index) {
  Address value = 0;
  PyLongObject number{};
  peek(frame.variables + (index * sizeof(Address)), value);
  if (!peek_object(value & ~Address{3}, number, PyLong_Type)) return {};  // 3.14 has tags there
#if PY_VERSION_HEX >= 0x030C0000
  if (!PyUnstable_Long_IsCompact(&number)) return {};
  const Py_ssize_t small = PyUnstable_Long_CompactValue(&number);
#else
  const Py_ssize_t size = number.ob_base.ob_size;
  const Py_ssize_t small = size > 1 ? -1 : size * static_cast<Py_ssize_t>(number.ob_digit[0]);
#endif
  if (small < 0) return {};
  return static_cast<std::uint32_t>(small);
}

Address innermost_frame(const PyThreadState& thread) {
#if PY_VERSION_HEX >= 0x030D0000
  return address_of(thread.current_frame);
#elif PY_VERSION_HEX >= 0x030B0000
  Address frame = 0;
  peek(address_of(thread.cframe) + offsetof(_PyCFrame, current_frame), frame);
  return frame;
#else
  return address_of(thread.frame);
#endif
}

Address list_frames(const core::PythonThread& known, core::PythonFrames& frames) {
  frames.count = 0;
  PyThreadState thread{};
  if (!peek(known.state, thread) || thread.thread_id != known.ident) return 0;
  Address at = innermost_frame(thread);
#if PY_VERSION_HEX >= 0x030D0000
  Address native = 0;
#else
  Address native = address_of(thread.cframe);
#endif
  FrameReader reader(thread);
  // Deep in a recursion, the mark may lie far out.
  for (std::size_t depth = 0; at != 0 && (depth < kDeepest || (native == 0 && depth < 10'000));
       ++depth) {
    const std::optional<Frame> frame = reader.read(at);
    if (!frame) break;
    if (frame->code == 0 && native == 0) native = at;
    if (frame->code != 0) frames.add({frame->code, frame->offset, at + kFrameSize});
    at = frame->previous;
  }
  return native;
}

// A traceback begins with its outermost frame.
void visit_traceback(const PyObject* traceback, core::PythonStackVisitor& visitor) {
  std::array<PyTracebackObject, kMostTracebackFrames> last{};
  std::size_t count = 0;
  for (PyTracebackObject link{};
       count < 10'000 && peek_object(address_of(traceback), link, PyTraceBack_Type); ++count) {
    last[count % last.size()] = link;
    traceback = reinterpret_cast<const PyObject*>(link.tb_next);
  }
  for (std::size_t depth = 1; depth <= std::min(count, last.size()); ++depth) {
    const PyTracebackObject& link = last[(count - depth) % last.size()];
    if (const auto frame = frame_of_object(link.tb_frame))
      visit_frame({frame->code, link.tb_lasti}, visitor);
  }
}

// A class with a __str__ of its own may hide what its args hold.
bool shows_its_args(const PyTypeObject& type) {
  const std::array plain{PyExc_BaseException, PyExc_OSError, PyExc_KeyError, PyExc_ImportError};
  return std::any_of(plain.begin(), plain.end(), [&](PyObject* builtin) {
    return reinterpret_cast<PyTypeObject*>(builtin)->tp_str == type.tp_str;
  });
}

// str() would run Python. Most exceptions have their message as the first str among their args.
PythonText message_of(const PyBaseExceptionObject& error, const PyTypeObject& type) {
  PyVarObject args{};
  if (!shows_its_args(type) || !peek_object(address_of(error.args), args, PyTuple_Type)) return {};
  for (Py_ssize_t i = 0; i < std::min<Py_ssize_t>(args.ob_size, 4); ++i) {
    const void* item = nullptr;
    peek(address_of(error.args) + offsetof(PyTupleObject, ob_item) + (i * sizeof(item)), item);
    if (const auto text = text_at(item)) return *text;
  }
  return {};
}

const PyObject* exception_being_handled(const PyThreadState& thread) {
  _PyErr_StackItem item{};
  const _PyErr_StackItem* at = thread.exc_info;
  for (std::size_t depth = 0; depth < kDeepest && peek(address_of(at), item); ++depth) {
    if (item.exc_value != nullptr && item.exc_value != Py_None) return item.exc_value;
    at = item.previous_item;
  }
  return nullptr;
}

void visit_exceptions(const PyObject* newest, core::PythonStackVisitor& visitor) {
  PyBaseExceptionObject error{};
  PyTypeObject type{};
  for (int count = 0; count < kMostExceptions && peek(address_of(newest), error); ++count) {
    if (!peek(address_of(error.ob_base.ob_type), type) ||
        (type.tp_flags & Py_TPFLAGS_BASE_EXC_SUBCLASS) == 0) {
      return;
    }
    std::array<char, 128> name{};
    core::peek_some(address_of(type.tp_name), name.data(), name.size() - 1);
    const char* dot = std::strrchr(name.data(), '.');
    visitor.exception(dot != nullptr ? dot + 1 : name.data(), message_of(error, type));
    visit_traceback(error.traceback, visitor);
    newest = error.cause != nullptr || error.suppress_context != 0 ? error.cause : error.context;
  }
}

Address first_thread() {
  PyInterpreterState* interpreter = PyInterpreterState_Main();
  return interpreter != nullptr ? address_of(PyInterpreterState_ThreadHead(interpreter)) : 0;
}

int kernel_id_of(const PyThreadState& thread) {
#if PY_VERSION_HEX >= 0x030B0000
  return static_cast<int>(thread.native_thread_id);
#else
  // The kernel's id is part of a thread's clock id. The C library reads it from its own structure,
  // which may be gone, and so gets a copy.
  std::array<Address, 128> copy{};
  clockid_t clock = 0;
  const bool is_known = core::peek_some(thread.thread_id, copy.data(), sizeof(copy)) != 0 &&
                        pthread_getcpuclockid(reinterpret_cast<pthread_t>(&copy), &clock) == 0;
  return is_known ? ~(clock >> 3) : 0;
#endif
}

bool read_thread(Address address, core::PythonThread& thread) {
  PyThreadState state{};
  if (!peek(address, state) || state.interp != PyInterpreterState_Main()) return false;
  thread = {address, address_of(state.next), state.thread_id, kernel_id_of(state)};
  return true;
}

std::uint64_t hash_frames(const core::PythonThread& thread) {
  constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;
  PyThreadState state{};
  if (!peek(thread.state, state)) return 0;
  // No two threads that handle an exception count as the same.
  std::uint64_t hash = address_of(exception_being_handled(state));
  Address at = innermost_frame(state);
  for (std::size_t depth = 0; at != 0 && depth < kMostHashedFrames; ++depth) {
    const Frame frame = frame_at(at).value_or(Frame{});
    if (frame.code != 0)
      hash = (((hash + frame.code) * kMixer) + static_cast<std::uint64_t>(frame.offset)) * kMixer;
    at = frame.previous;
  }
  return hash;
}

void visit_handled(const core::PythonThread& thread, core::PythonStackVisitor& visitor) {
  PyThreadState state{};
  if (peek(thread.state, state) && state.thread_id == thread.ident)
    visit_exceptions(exception_being_handled(state), visitor);
}

Address visit(const core::PythonThread& thread, core::PythonStackVisitor& visitor) {
  core::PythonFrames frames;
  const Address native = list_frames(thread, frames);
  for (const core::PythonFrame frame : frames) visit_frame(frame, visitor);
  visit_handled(thread, visitor);
  return native;
}

}  // namespace

const core::PythonStacks kPythonStacks{first_thread,  read_thread, hash_frames, visit,
                                       visit_handled, list_frames, visit_frame, read_argument};
#else
// A CPython that is newer than this code gets native stacks alone.
const core::PythonStacks kPythonStacks{};
#endif

}  // namespace hybridlog::bindings
