#include <hybridlog/mllog.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <variant>
#include <vector>

using hybridlog::field;

namespace {

struct Tree : std::map<std::string, Tree> {};

}  // namespace

extern "C" {

void one_event(const char* key) { HYBRIDLOG_MLLOG_EVENT(key, 1); }

void log_double(double value) { HYBRIDLOG_MLLOG_EVENT("value", value); }

void log_text(const char* text, std::size_t size) {
  HYBRIDLOG_MLLOG_EVENT("value", std::string_view(text, size));
}

// test_mllog_native.py makes the same calls in Python.
void every_form() {
  HYBRIDLOG_MLLOG_START("run_start");
  HYBRIDLOG_MLLOG_START(std::string("epoch_start"), field("epoch_num", 3));
  HYBRIDLOG_MLLOG_EVENT("flag", true, field("name", "reserved in a LogRecord"), field("n", -1));
  HYBRIDLOG_MLLOG_EVENT("nothing", nullptr);
  HYBRIDLOG_MLLOG_EVENT("big", std::numeric_limits<std::uint64_t>::max());
  HYBRIDLOG_MLLOG_EVENT("single", 0.1F);
  HYBRIDLOG_MLLOG_EVENT("letter", 'x');
  const std::vector<std::vector<int>> nested{{1, 2}, {}};
  const std::vector<std::string> names{"a\"", "b"};
  HYBRIDLOG_MLLOG_EVENT("lists", nested, field("names", names));
  HYBRIDLOG_MLLOG_EVENT("twice", 1, field("a", 1), field("b", 2), field("a", 3));
  HYBRIDLOG_MLLOG_EVENT("moved", 1, field("x", 0), field("lineno", 7), field("file", "other.py"));
  HYBRIDLOG_MLLOG_END("run_stop", 0.5, field("status", "success"));
}

void oversized_events() {
  HYBRIDLOG_MLLOG_EVENT("numbers", std::vector<int>(600'000));
  HYBRIDLOG_MLLOG_END("metadata", field("text", std::string(200'000, '\1')));
  // The call site runs out of room for these before their JSON is 1 MiB long.
  HYBRIDLOG_MLLOG_EVENT("wrapped", std::vector<std::variant<std::variant<int>>>(400'000));
  Tree tree;
  Tree* leaf = &tree;
  for (int depth = 0; depth < 16; ++depth) leaf = &(*leaf)["a"];
  HYBRIDLOG_MLLOG_EVENT("tree", tree);
}

int counted_event() {
  int evaluations = 0;
  HYBRIDLOG_MLLOG_EVENT("counted", ++evaluations);
  return evaluations;
}

void events_on_a_thread(int count) {
  std::thread([count] {
    for (int i = 0; i < count; ++i) HYBRIDLOG_MLLOG_EVENT("step", i);
  }).join();
  hybridlog::flush();
}
}
