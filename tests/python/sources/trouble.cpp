// Native calls that crash, hang, flood and outlive the interpreter. Like probe.cpp, they log to the
// logger `probe`.
#define HYBRIDLOG_LOGGER "probe"
#include <hybridlog/hybridlog.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

int* volatile nowhere = nullptr;
volatile int zero = 0;

int recurse(int depth) {
  volatile char frame[512] = {};
  return zero != 0 ? 0 : recurse(depth + 1) + frame[depth % 512];
}

// malloc_stats() prints to stderr while it holds the allocator's lock.
void crash_inside_the_allocator() {
  cookie_io_functions_t functions{};
  functions.write = [](void*, const char*, std::size_t) -> ssize_t { return *nowhere; };
  stderr = fopencookie(nullptr, "w", functions);
  std::setvbuf(stderr, nullptr, _IONBF, 0);
  malloc_stats();
}

// Room for the kernel's frame and little else, above a page that faults.
void use_small_signal_stack() {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t size = static_cast<std::size_t>(MINSIGSTKSZ) > 16384 ? 20480 : 8192;
  auto* pages = static_cast<char*>(
      mmap(nullptr, (16 * page) + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const stack_t stack{pages + (16 * page), 0, size};
  mprotect(stack.ss_sp, size, PROT_READ | PROT_WRITE);
  sigaltstack(&stack, nullptr);
}

struct Farewell {
  bool wanted = false;
  ~Farewell() {
    if (wanted) LOG_WARNING("static destructor");
  }
} farewell;

std::atomic<bool> is_stopping{false};
std::atomic<long> logged_so_far{0};
auto& background = *new std::vector<std::thread>;

}  // namespace

extern "C" {

void crash(const char* name) {
  const std::string how = name;
  if (how == "segfault") *nowhere = 1;
  if (how == "abort") std::abort();
  if (how == "overflow") recurse(0);
  if (how == "throw") std::thread([] { throw std::runtime_error("out of a thread"); }).join();
  if (how == "allocator") crash_inside_the_allocator();
  if (how == "bus") {
    const void* past_the_end = mmap(nullptr, 1, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
    zero = *static_cast<const int*>(past_the_end);
  }
#ifdef __x86_64__
  if (how == "divide") zero = getpid() / zero;
  if (how == "illegal") __builtin_trap();
#else
  std::raise(how == "divide" ? SIGFPE : SIGILL);
#endif
}

void log_then_crash(const char* how, int count) {
  for (int i = 0; i < count; ++i) LOG_INFO("record {}", i);
  LOG_INFO("last words");
  crash(how);
}
void log_then_crash_on_thread(const char* how) { std::thread(log_then_crash, how, 0).join(); }
void log_then_crash_on_small_stack() {
  use_small_signal_stack();
  LOG_INFO("last words {:.9000f}", 1e-4000L);
  crash("segfault");
}

void log_then_signal(int number) {
  LOG_INFO("last words");
  kill(getpid(), number);
  while (true) pause();
}
// As a library does that stops at the end of the step. Returns 1 once it has been asked to.
int handle_termination() {
  static struct sigaction earlier{};
  static volatile std::sig_atomic_t has_come = 0;
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction own{};
    own.sa_handler = [](int number) {
      has_come = 1;
      if (earlier.sa_handler != SIG_DFL) earlier.sa_sigaction(number, nullptr, nullptr);
    };
    sigaction(SIGTERM, &own, &earlier);
  });
  return has_come;
}
void log_then_raise(int number) {
  LOG_INFO("last words");
  std::raise(number);
}
void log_then_sleep(const char* text, int milliseconds) {
  LOG_INFO("{}", text);
  usleep(static_cast<useconds_t>(milliseconds) * 1000);
}
void log_on_thread_then_die() {
  std::thread([] { LOG_INFO("last words"); }).join();
  hybridlog::flush();
  kill(getpid(), SIGKILL);
}
void count_up_then_die(int count, int on_thread) {
  if (on_thread != 0) std::thread(count_up_then_die, count, 0).join();
  for (int i = 0; i < count; ++i) LOG_INFO("record {}", i);
  kill(getpid(), SIGKILL);
}
void log_then_hang() {
  LOG_INFO("last words");
  while (true) pause();
}
// The status is 1 if flush() says that the line is written.
void log_flush_then_leave() {
  LOG_INFO("last words");
  _exit(hybridlog::flush() ? 1 : 2);
}
void log_then_exit(int status) {
  LOG_INFO("last words");
  std::exit(status);
}

// Each record holds the time of its call. Dies by SIGKILL, having printed the time of that.
void log_until_killed(int milliseconds) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
  };
  for (int i = 0; i < milliseconds; ++i) {
    LOG_INFO("at {}", now());
    usleep(1000);
  }
  LOG_INFO("at {}", now());
  dprintf(1, "%ld", now());
  kill(getpid(), SIGKILL);
}

void flood(int count, int size) {
  const std::string filler(static_cast<std::size_t>(size), 'x');
  for (int i = 0; i < count; ++i) LOG_INFO("{} {}", i, filler);
  LOG_ERROR("after the flood");
}

void log_on_short_threads(int count) {
  std::vector<std::thread> batch;
  for (int i = 0; i < count; ++i) {
    batch.emplace_back([i] { LOG_INFO("record {}", i); });
    if (batch.size() < 50 && i + 1 < count) continue;
    for (std::thread& thread : batch) thread.join();
    batch.clear();
  }
}

void log_with_sizes(int width, int precision) { LOG_INFO("{:{}.{}f}", 1.5, width, precision); }
void log_from_static_destructor() { farewell.wanted = true; }

// Threads that log bursts until they are stopped, or the process ends. Every third call is at
// DEBUG, and only a call that is on takes a number.
void start_logging(int threads, int burst, int pause_microseconds) {
  for (int id = 0; id < threads; ++id) {
    background.emplace_back([=, name = background.size()] {
      static std::vector<long>& next = *new std::vector<long>(64);
      while (!is_stopping) {
        const long before = next[name];
        for (int i = 0; i < burst; ++i) {
          if (i % 3 == 2) {
            LOG_DEBUG("native-{} {}", name, next[name]++);
          } else {
            LOG_WARNING("native-{} {}", name, next[name]++);
          }
        }
        logged_so_far += next[name] - before;
        usleep(static_cast<useconds_t>(pause_microseconds));
      }
    });
  }
}

void start_reading_local_time() {
  background.emplace_back([] {
    std::tm parts{};
    for (std::time_t second = 0; !is_stopping; ++second) localtime_r(&second, &parts);
  });
}

long logged_in_background() { return logged_so_far; }

void stop_background() {
  is_stopping = true;
  for (std::thread& thread : background) thread.join();
  background.clear();
  is_stopping = false;
}
}
