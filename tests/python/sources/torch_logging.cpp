// An extension that has not moved to our macros.
#include <c10/util/Logging.h>

#include <iostream>

extern "C" {

int log_at_each_level() {
  VLOG(2) << "very verbose";
  VLOG(1) << "verbose";
  LOG(INFO) << "two\nlines";
  LOG(WARNING) << "warning";
  std::cerr << "not a log line: " << 42 << std::endl;
  LOG(ERROR) << "error";
  return __LINE__ - 1;
}

void log_fatal() { LOG(FATAL) << "cannot go on"; }
}
