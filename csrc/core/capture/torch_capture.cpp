#include "core/capture/torch_capture.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <climits>
#include <mutex>
#include <optional>
#include <string_view>

#include "core/base/config_mutex.h"
#include "core/capture/standard_streams.h"
#include "core/log_call/slow_path.h"
#include "core/process/process.h"

namespace hybridlog::core {
namespace {

// Null while the capture is off.
std::atomic<const abi::Gate*> torch_logger{nullptr};

// Under config_mutex.
int* c10_level = nullptr;
std::optional<int> c10_level_before;

struct Message {
  int level = 0;
  std::string_view file;
  int line = 0;
  std::string_view text;
};

bool skip(std::string_view& text, std::string_view start) {
  if (text.substr(0, start.size()) != start) return false;
  text.remove_prefix(start.size());
  return true;
}

bool skip_all_of(std::string_view& text, std::string_view characters) {
  const std::size_t count = std::min(text.find_first_not_of(characters), text.size());
  text.remove_prefix(count);
  return count != 0;
}

// [rank0]:[W1225 09:57:49.161779133 main.cpp:16] text
// The rank is there only in a job, and older releases leave out the time.
std::optional<Message> parse(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::string_view kSeverities = "VIWEF";
  if (skip(text, "[rank") && !(skip_all_of(text, kDigits) && skip(text, "]:"))) return {};
  if (!skip(text, "[") || text.empty() || text.back() != '\n') return {};
  const std::size_t severity = kSeverities.find(text.front());
  if (severity == text.npos) return {};
  text.remove_prefix(1);
  if (skip_all_of(text, kDigits) && !(skip(text, " ") && skip_all_of(text, "0123456789:."))) {
    return {};
  }
  if (!skip(text, " ")) return {};

  const std::size_t end = text.find("] ");
  const std::size_t colon = text.substr(0, end).rfind(':');
  if (end == text.npos || colon == text.npos) return {};
  Message message{10 * (static_cast<int>(severity) + 1), text.substr(0, colon), 0,
                  text.substr(end + 2)};
  const auto number = std::from_chars(&text[colon + 1], &text[end], message.line);
  if (number.ec != std::errc() || number.ptr != &text[end]) return {};
  while (!message.text.empty() && message.text.back() == '\n') message.text.remove_suffix(1);
  return message;
}

// False if the text is to go on to stderr.
bool take(std::string_view text) {
  const abi::Gate* logger = torch_logger.load();
  const std::optional<Message> message = logger != nullptr ? parse(text) : std::nullopt;
  if (!message) return false;
  // c10 aborts after a fatal message, which is never to go unsaid.
  const bool is_fatal = message->level == 50;
  if (message->level < __atomic_load_n(&logger->level, __ATOMIC_RELAXED)) return !is_fatal;
  log_text(logger, message->level, message->text, message->file, message->line, "");
  if (is_fatal) flush_sinks();
  return true;
}

// It keeps no text of its own, so threads can share it as they share std::cerr's.
class Interceptor final : public std::streambuf {
 public:
  explicit Interceptor(std::streambuf* next_buffer) : next(next_buffer) {}

  std::streambuf* const next;

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    if (take({text, static_cast<std::size_t>(size)}) || next == nullptr) return size;
    return next->sputn(text, size);
  }

  int_type overflow(int_type character) override {
    if (character == traits_type::eof() || next == nullptr) return traits_type::not_eof(character);
    return next->sputc(traits_type::to_char_type(character));
  }

  int sync() override { return next != nullptr ? next->pubsync() : 0; }
};

// None is ever freed: a thread may be inside it, or whoever replaced it may put it back.
void intercept(bool on) {
  static Interceptor* latest = nullptr;
  std::streambuf* current = std_cerr.rdbuf();
  if (latest != nullptr && current == latest) {
    if (!on) std_cerr.rdbuf(latest->next);
  } else if (on) {
    if (latest == nullptr || latest->next != current) latest = new Interceptor(current);
    std_cerr.rdbuf(latest);
  }
}

// c10 counts INFO as 0 and VLOG(n) as -n. Above FATAL, 3, it would no longer abort.
int to_c10_level(int level) {
  if (level <= 5) return INT_MIN;
  return ((std::min(level, 50) + 9) / 10) - 2;
}

}  // namespace

void update_torch_level() {
  if (c10_level == nullptr) return;
  if (const abi::Gate* logger = torch_logger.load()) {
    if (!c10_level_before) c10_level_before = *c10_level;
    const int level = __atomic_load_n(&logger->level, __ATOMIC_RELAXED);
    __atomic_store_n(c10_level, to_c10_level(level), __ATOMIC_RELAXED);
  } else if (c10_level_before) {
    __atomic_store_n(c10_level, *c10_level_before, __ATOMIC_RELAXED);
    c10_level_before.reset();
  }
}

void set_torch_capture(bool on) {
  const abi::Gate* logger = on ? &registry().tree.logger("torch.cpp") : nullptr;
  const std::lock_guard guard(config_mutex);
  if (on) intercept(true);
  torch_logger.store(logger);
  update_torch_level();
  if (!on) intercept(false);
}

bool find_torch_level() {
  void* c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  // A build with glog has this flag too, but obeys another.
  const bool uses_cerr = c10 != nullptr && dlsym(c10, "FLAGS_minloglevel") != nullptr;
  void* level = uses_cerr ? dlsym(c10, "FLAGS_caffe2_log_level") : nullptr;
  const std::lock_guard guard(config_mutex);
  c10_level = static_cast<int*>(level);
  update_torch_level();
  return level != nullptr;
}

}  // namespace hybridlog::core
