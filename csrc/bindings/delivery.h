// Hands the records in the core's queue to Logger.handle(), one thread at a time.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

extern const core::PythonHooks kHooks;

// Handles what was logged before the call, on this thread or by waiting a bounded time for the one
// that is at it. Throws only what is no Exception, such as KeyboardInterrupt.
void deliver_pending();

// The same for flush(). With `on_this_thread` false the delivery thread does the work, so that a
// stuck handler cannot hold the caller. False at the deadline, or after `patience` with no
// progress.
bool hand_over(core::Nanoseconds deadline, core::Nanoseconds patience, bool on_this_thread);

// Whether the core has already given this record to the sink; and its serial, or 0.
bool is_settled(PyObject* record, core::SinkId sink);
core::Serial serial_of(PyObject* record);

// `swap(hook)` sets this thread's frame evaluation hook, and returns the one before.
void set_frame_hook_switch(PyObject* swap);
// Buffered streams that our handlers share with print().
void set_shared_streams(PyObject* tuple);

// Between these two the delivery thread stays out of Python. The third is for the child.
void pause_delivery_for_fork();
void resume_delivery_after_fork();
void reset_delivery_after_fork();
// Has what is logged while the interpreter is taken apart written as soon as it is gone.
void flush_at_finalization();

}  // namespace hybridlog::bindings
