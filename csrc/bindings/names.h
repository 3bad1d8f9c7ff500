// Interned names, and the objects of `logging` that the bindings look at. All live for ever.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

struct Names {
  PyObject* name = intern("name");
  PyObject* msg = intern("msg");
  PyObject* args = intern("args");
  PyObject* exc_info = intern("exc_info");
  PyObject* message = intern("message");
  PyObject* levelname = intern("levelname");
  PyObject* levelno = intern("levelno");
  PyObject* pathname = intern("pathname");
  PyObject* filename = intern("filename");
  PyObject* module = intern("module");
  PyObject* exc_text = intern("exc_text");
  PyObject* stack_info = intern("stack_info");
  PyObject* lineno = intern("lineno");
  PyObject* func_name = intern("funcName");
  PyObject* created = intern("created");
  PyObject* msecs = intern("msecs");
  PyObject* relative_created = intern("relativeCreated");
  PyObject* thread = intern("thread");
  PyObject* thread_name = intern("threadName");
  PyObject* task_name = intern("taskName");
  PyObject* process = intern("process");
  PyObject* process_name = intern("processName");
  PyObject* rank = intern("rank");

  PyObject* asyncio = intern("asyncio");
  PyObject* current_process = intern("current_process");
  PyObject* multiprocessing = intern("multiprocessing");
  PyObject* running_loop = intern("_get_running_loop");
  PyObject* start_time = intern("_startTime");
  PyObject* call_handlers = intern("callHandlers");
  PyObject* disabled = intern("disabled");
  PyObject* factory = intern("_logRecordFactory");
  PyObject* flush = intern("flush");
  PyObject* get_message = intern("getMessage");
  PyObject* handle = intern("handle");
  PyObject* make_record = intern("makeRecord");
};

struct Logging {
  Ref module = own(PyImport_ImportModule("logging"));
  PyObject* globals = PyModule_GetDict(module.get());
  PyObject* record_class = get("LogRecord");
  PyObject* logger_class = get("Logger");
  PyObject* formatter_class = get("Formatter");
  PyObject* placeholder_class = get("PlaceHolder");
  PyObject* get_logger = get("getLogger");
  PyObject* level_names = get("_levelToName");
  PyObject* root = get("root");
  PyObject* manager = own(PyObject_GetAttrString(root, "manager")).release();
  PyObject* loggers = own(PyObject_GetAttrString(manager, "loggerDict")).release();

  PyObject* get(const char* name) const {
    return own(PyObject_GetAttrString(module.get(), name)).release();
  }
  bool has_own_factory() const;
};

inline const Names* names = nullptr;
inline const Logging* logging = nullptr;

inline bool Logging::has_own_factory() const {
  return find(globals, names->factory) == record_class;
}

}  // namespace hybridlog::bindings
