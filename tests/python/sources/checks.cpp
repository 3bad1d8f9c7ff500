// HYBRIDLOG_IF, HYBRIDLOG_AT, HYBRIDLOG_CHECK, HYBRIDLOG_FATAL and testing::Capture. It is built
// linked and optional.
#define HYBRIDLOG_LOGGER "checks"
#include <hybridlog/c_api.h>
#include <hybridlog/testing.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>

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

extern "C" void log_text(const char* logger, int level) {
  hybridlog::get_logger(logger).log(hybridlog::Level{level}, "from {C++}", "text.cpp", 1);
  hybridlog_log(logger, level, "text.c", 2, nullptr, "from {C}", 8);
}

extern "C" void* begin_capture(const char* logger, int level) {
  return new hybridlog::testing::Capture(logger, hybridlog::Level{level});
}

extern "C" void print_and_end(hybridlog::testing::Capture* capture) {
  for (const auto& one : capture->records()) {
    std::printf("%d %s %s:%d %s\n", static_cast<int>(one.level), one.logger.c_str(),
                one.file.substr(one.file.rfind('/') + 1).c_str(), one.line, one.text.c_str());
  }
  delete capture;
}

// How many of the children that were forked while a thread read the capture took their own record.
extern "C" int fork_while_reading(int children) {
  const hybridlog::testing::Capture capture("checks");
  for (int i = 0; i < 100; ++i) LOG_INFO("parent");
  std::atomic<bool> is_done = capture.records().empty();
  std::thread reader([&] {
    while (!is_done) static_cast<void>(capture.records());
  });
  int taken = 0;
  for (int status = 0; status == 0 && taken < children; taken += status == 0 ? 1 : 0) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(10);
      LOG_INFO("child");
      _exit(capture.records().back().text == "child" ? 0 : 1);
    }
    waitpid(child, &status, 0);
  }
  is_done = true;
  reader.join();
  return taken;
}

#define HYBRIDLOG_MIN_LEVEL 60

extern "C" void log_at_from_60(int level) { HYBRIDLOG_AT(level, "from 60"); }

extern "C" void fail(const char* text) {
  HYBRIDLOG_SCOPE(hybridlog::field("layer", 3));
  HYBRIDLOG_FATAL(text, hybridlog::field("head", 5));
}
