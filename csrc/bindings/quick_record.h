// Makes the LogRecord of a Python log call, exactly as LogRecord.__init__ would but several times
// faster. That pays for what our hook adds to the call, and leaves our handlers little to wait for.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// The positional arguments of Logger.makeRecord, after `self`.
struct RecordArguments {
  PyObject* name;
  PyObject* level;
  PyObject* pathname;
  PyObject* lineno;
  PyObject* msg;
  PyObject* args;
  PyObject* exc_info;
  PyObject* func;
  PyObject* extra;
  PyObject* sinfo;
};

// Null if anything is unusual: a patched clock, one of logging's switches, an asyncio task. Then
// call the real makeRecord, and pass its result to learn_from().
Ref make_quickly(const RecordArguments& call, PyObject* context);
void learn_from(PyObject* record, const RecordArguments& call);

}  // namespace hybridlog::bindings
