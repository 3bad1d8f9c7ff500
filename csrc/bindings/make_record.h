// Makes the LogRecord of a native record.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

// What Logger.makeRecord is while nobody has replaced it.
void set_plain_make_record(PyObject* function);
// Also drops what was prepared for each call site, as any change of level names or process needs.
void set_process_facts(PyObject* process_name, double logging_started);

// For whoever fills a record's __dict__ without LogRecord.__init__.
void set_time_attributes(PyObject* attributes, core::Nanoseconds time, double logging_started);
void leave_room_for_rank(PyObject* attributes);
Ref record_with(PyObject* attributes);

Ref logger_of(const core::Queued& queued);
Ref make_record(const core::Queued& queued, PyObject* logger);

}  // namespace hybridlog::bindings
