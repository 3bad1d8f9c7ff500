// HYBRIDLOG_IF, HYBRIDLOG_AT, HYBRIDLOG_CHECK and HYBRIDLOG_FATAL. It is built linked and optional.
#define HYBRIDLOG_LOGGER "checks"
#include <hybridlog/hybridlog.h>

#include <stdexcept>

namespace {
int evaluated = 0;
}

// Each of these three returns how many of its conditions and arguments it evaluated.
extern "C" int log_if(int number) {
  evaluated = 0;
  HYBRIDLOG_IF(INFO, ++evaluated && number > 0, "number {} {}", number, ++evaluated);
  return evaluated;
}

extern "C" int log_at(int level) {
  evaluated = 0;
  HYBRIDLOG_AT(hybridlog::Level{level}, "at {}", level, hybridlog::field("calls", ++evaluated));
  return evaluated;
}

extern "C" int check(int size, const char* name) {
  evaluated = 0;
  HYBRIDLOG_CHECK(int{size} > 0 && ++evaluated, "{} has size {}", name, size + evaluated++);
  return evaluated;
}

extern "C" void log_exception() { LOG_ERROR("caught {}", std::out_of_range("index {9}")); }

// Many times what a buffer of 1 MB holds, at the level that may take the last of it.
extern "C" void flood() {
  const std::string filler(4000, 'x');
  for (int i = 0; i < 2000; ++i) LOG_CRITICAL("{}", filler);
}

#define HYBRIDLOG_MIN_LEVEL 60

extern "C" void log_at_from_60(int level) { HYBRIDLOG_AT(level, "from 60"); }

extern "C" void fail(const char* text) {
  HYBRIDLOG_SCOPE(hybridlog::field("layer", 3));
  HYBRIDLOG_FATAL(text, hybridlog::field("head", 5));
}
