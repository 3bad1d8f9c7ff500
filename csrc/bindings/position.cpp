// CPython's public ways to a frame or a context make objects, which a native log call must not.
#define Py_BUILD_CORE_MODULE
#include "bindings/position.h"

#include <Python.h>
#include <frameobject.h>

#if PY_VERSION_HEX < 0x03100000
#include <internal/pycore_context.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#elif PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#endif
#endif

namespace hybridlog::bindings {

#if PY_VERSION_HEX < 0x03100000
namespace {

Position position_in(const PyThreadState& thread) {
#if PY_VERSION_HEX >= 0x030D0000
  _PyInterpreterFrame* frame = thread.current_frame;
#elif PY_VERSION_HEX >= 0x030B0000
  _PyInterpreterFrame* frame = thread.cframe->current_frame;
#else
  PyFrameObject* frame = thread.frame;
#endif
  if (frame == nullptr) return {};
#if PY_VERSION_HEX >= 0x030B0000
  if (frame->owner > FRAME_OWNED_BY_FRAME_OBJECT) return {};  // it only marks a call from C
#endif
#if PY_VERSION_HEX >= 0x030E0000
  // NOLINTNEXTLINE(performance-no-int-to-ptr): CPython keeps flags in its low bits
  const auto* code = reinterpret_cast<const void*>(frame->f_executable.bits & ~std::uintptr_t{3});
  return {frame, code, PyUnstable_InterpreterFrame_GetLasti(frame)};
#elif PY_VERSION_HEX >= 0x030D0000
  return {frame, frame->f_executable, PyUnstable_InterpreterFrame_GetLasti(frame)};
#elif PY_VERSION_HEX >= 0x030B0000
  return {frame, frame->f_code, 2 * _PyInterpreterFrame_LASTI(frame)};
#else
  return {frame, frame->f_code, 2 * frame->f_lasti};
#endif
}

}  // namespace

Position present_position() {
  const PyThreadState* thread = PyGILState_GetThisThreadState();
  if (thread == nullptr) return {};
  Position position = position_in(*thread);
  position.context_switches = thread->context_ver;
  if (thread->context != nullptr)
    position.variables = reinterpret_cast<const PyContext*>(thread->context)->ctx_vars;
  return position;
}

#else

Position present_position() { return {}; }

#endif

}  // namespace hybridlog::bindings
