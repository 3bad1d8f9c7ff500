// The moments at which the program's threads see to native records.
#pragma once

#include "bindings/turns.h"

namespace hybridlog::bindings {

extern const core::PythonHooks kHooks;

// Before a Python record of `logger`, or before a change of handlers if that is null: has the
// earlier native records handled, or gives up on them within a second or two.
void deliver_earlier(py::handle logger);
// For a thread that ends, so that whoever joins it finds its records handled.
void await_own_records();
// The same for flush(), whose wait has some patience. False if it ran out.
bool flush(const Wait& wait);

// On that thread.
void set_main_thread();

// Between the first and either of the others, no thread of ours is in Python.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

void exit_hastily(int status);

}  // namespace hybridlog::bindings
