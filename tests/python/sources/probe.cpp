// Native calls for the tests. ctypes.PyDLL calls them with the GIL held, and ctypes.CDLL without.
#define HYBRIDLOG_LOGGER "probe"
#include <hybridlog/hybridlog.h>
#include <pthread.h>
#include <sys/stat.h>

#include <chrono>
#include <string>
#include <thread>
#include <vector>

namespace {

void sleep_ms(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

template <class Work>
void on_threads(int count, const Work& work) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int id = 0; id < count; ++id) threads.emplace_back(work, id);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

extern "C" {

void info(const char* text) { LOG_INFO("{}", text); }
void debug(const char* text) { LOG_DEBUG("{}", text); }
void warning(const char* text) { LOG_WARNING("{}", text); }
void error(const char* text) { LOG_ERROR("{}", text); }
void trace(const char* text) { LOG_TRACE("{}", text); }
void info_bytes(const char* data, int size) {
  LOG_INFO("{}", std::string_view(data, static_cast<std::size_t>(size)));
}
void info_to(const char* logger, const char* text) {
  HYBRIDLOG_TO(hybridlog::get_logger(logger), INFO, "{}", text);
}
void log_at_run_time(const char* logger, int level, const char* text, const char* file, int line,
                     const char* function) {
  hybridlog::get_logger(logger).log(static_cast<hybridlog::Level>(level), text, file, line,
                                    function);
}

void info_with_fields(const char* text, long count, double ratio, const char* label) {
  LOG_INFO("{}", text, hybridlog::field("count", count), hybridlog::field("ratio", ratio),
           hybridlog::field("label", label), hybridlog::field("done", true),
           hybridlog::field("name", "mine"));
}

void info_with_rank(const char* text, int rank) {
  LOG_INFO("{}", text, hybridlog::field("rank", rank));
}

// Returns how often the argument was evaluated.
int debug_with_side_effect() {
  int evaluations = 0;
  LOG_DEBUG("evaluated {}", ++evaluations);
  return evaluations;
}

void count_up(int count) {
  for (int i = 0; i < count; ++i) LOG_INFO("record {}", i);
}
void count_up_on_threads(int threads, int count) {
  on_threads(threads, [count](int id) {
    for (int i = 0; i < count; ++i) LOG_INFO("thread {} record {}", id, i);
  });
}
void info_on_thread(const char* text) {
  on_threads(1, [text](int) {
    pthread_setname_np(pthread_self(), "probe-worker");
    LOG_INFO("{}", text);
  });
}

void info_to_on_thread(const char* logger, const char* text) {
  on_threads(1, [=](int) { info_to(logger, text); });
}
// Counts up on two loggers in turn.
void info_to_each(const char* first, const char* second, int turns) {
  for (int i = 0; i < 2 * turns; ++i) {
    HYBRIDLOG_TO(hybridlog::get_logger(i % 2 == 0 ? first : second), INFO, "{}", i);
  }
}

// Logs, then sleeps; and again.
void tick(int count, int milliseconds) {
  for (int i = 0; i < count; ++i) {
    LOG_INFO("tick {}", i);
    sleep_ms(milliseconds);
  }
}

void info_on_rank(int rank) { HYBRIDLOG_ON_RANK(INFO, rank, "only rank {}", rank); }
long size_after_native_flush(const char* path) {
  hybridlog::flush();  // which is false once if an earlier test has lost a line
  LOG_INFO("measured");
  struct stat status{};
  return hybridlog::flush() && stat(path, &status) == 0 ? status.st_size : -1;
}
int native_flush() { return hybridlog::flush() ? 1 : 0; }
}
