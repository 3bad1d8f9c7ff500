// Makes the LogRecord of a native record.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// What Logger.makeRecord is while nobody has replaced it.
void set_plain_make_record(PyObject* function);
// Also drops what was prepared for each call site, as any change of level names or process needs.
void set_process_facts(PyObject* process_name, double logging_started);

Ref logger_of(const core::Queued& queued);
Ref make_record(const core::Queued& queued, PyObject* logger);

}  // namespace hybridlog::bindings
