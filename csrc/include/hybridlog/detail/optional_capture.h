// SPDX-License-Identifier: Apache-2.0
// A capture of an optional library. It takes that library's records itself until there is a core.
#ifndef HYBRIDLOG_DETAIL_OPTIONAL_CAPTURE_H_
#define HYBRIDLOG_DETAIL_OPTIONAL_CAPTURE_H_

#include <hybridlog/detail/captured_record.h>
#include <hybridlog/detail/optional_levels.h>
#ifndef _WIN32
#include <pthread.h>
#endif

#include <mutex>
#include <utility>

namespace hybridlog::detail {

// It is a watch in order to hear of a core that comes later.
struct OptionalCapture : abi::LevelWatch {
  std::string logger;  // empty for the root
  int level;
  abi::Capture* in_core = nullptr;
  std::vector<testing::Record> records{};  // under EarlyCaptures' mutex
  OptionalCapture* older = nullptr;
};

// One for all of a library's files.
template <int Version>
struct HYBRIDLOG_DETAIL_HIDDEN EarlyCapturesOf {
  static inline std::mutex mutex;
  static inline OptionalCapture* newest = nullptr;

  // Or a child would wait for ever for a thread of its parent, at its first log call.
  static void lock_across_forks() noexcept {
#ifndef _WIN32
    const auto unlock = [] { mutex.unlock(); };
    [[maybe_unused]] static const int once = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
#endif
  }
};
using EarlyCaptures = EarlyCapturesOf<abi::kVersion>;

namespace {
namespace core {

template <class Visit>
void for_each_capture_of(const char* logger, const Visit& visit) {
  const std::string_view name = logger != nullptr ? logger : "";
  const std::lock_guard guard(EarlyCaptures::mutex);
  for (OptionalCapture* one = EarlyCaptures::newest; one != nullptr; one = one->older) {
    const std::size_t size = one->logger.size();
    if (size == 0 ||
        (name.substr(0, size) == one->logger && (name.size() == size || name[size] == '.')))
      visit(*one);
  }
}

inline std::int32_t captured_level_of(const char* logger) {
  std::int32_t lowest = INT32_MAX;
  for_each_capture_of(logger, [&](OptionalCapture& one) {
    if (one.level < lowest) lowest = one.level;
  });
  return lowest;
}

inline std::string without_fields(std::string_view values) {
  std::string arguments;
  while (!values.empty()) {
    const std::string_view before = values;
    if (plain::take(values).tag == Tag::Key) {
      plain::take(values);
    } else {
      arguments.append(before.substr(0, before.size() - values.size()));
    }
  }
  return arguments;
}

inline int take_record(const char* logger, int level, const char* file, int line,
                       const char* format, const char* bytes, std::size_t size) {
  if (level < captured_level_of(logger)) return 0;
  const std::string_view given(bytes, bytes != nullptr ? size : 0);
  // If a capture has just ended, the record is still not for stderr.
  return quietly([&] {
           const testing::Record record{Level{level},
                                        format != nullptr
                                            ? plain::message(format, without_fields(given))
                                            : std::string(given),
                                        logger != nullptr && *logger != 0 ? logger : "root",
                                        file != nullptr ? file : "(unknown file)", line};
           for_each_capture_of(logger, [&](OptionalCapture& one) {
             if (level >= one.level) one.records.push_back(record);
           });
           return &given;
         }) != nullptr
             ? 1
             : 0;
}

inline void move_capture_to_core(abi::LevelWatch* watch) noexcept {
  auto& capture = *static_cast<OptionalCapture*>(watch);
  const abi::CoreTable* core = find();
  if (core == nullptr || capture.in_core != nullptr) return;
  const abi::Gate* gate = core->logger(capture.logger.data(), capture.logger.size());
  // Release: pairs with the acquire in read_capture().
  __atomic_store_n(&capture.in_core, core->begin_capture(gate, capture.level), __ATOMIC_RELEASE);
}

inline OptionalCapture* begin_capture(std::string_view logger, int level) {
  static constexpr hybridlog_capture_hooks kHooks{captured_level_of, take_record};
  EarlyCaptures::lock_across_forks();
  auto* capture = new OptionalCapture{
      {nullptr, move_capture_to_core, nullptr}, std::string(logger != "root" ? logger : ""), level};
  {
    const std::lock_guard guard(EarlyCaptures::mutex);
    capture->older = std::exchange(EarlyCaptures::newest, capture);
  }
  core_or_else([&](WatchList& watches) {
    __atomic_store_n(&hybridlog_captures, &kHooks, __ATOMIC_RELAXED);
    keep_root_level();
    open_link_to(level);
    watches.notify();
  });
  watch<abi::LevelWatch>(capture);
  return capture;
}

inline void read_capture(OptionalCapture* capture, std::vector<testing::Record>& records) {
  {
    const std::lock_guard guard(EarlyCaptures::mutex);
    records = capture->records;
  }
  if (abi::Capture* in_core = __atomic_load_n(&capture->in_core, __ATOMIC_ACQUIRE))
    table().read_capture(in_core, add_record, &records);
}

inline void end_capture(OptionalCapture* capture) noexcept {
  unwatch<abi::LevelWatch>(capture);
  {
    const std::lock_guard guard(EarlyCaptures::mutex);
    OptionalCapture** place = &EarlyCaptures::newest;
    while (*place != capture) place = &(*place)->older;
    *place = capture->older;
  }
  if (capture->in_core != nullptr) table().end_capture(capture->in_core);
  core_or_else([](WatchList& watches) { watches.notify(); });
  delete capture;
}

}  // namespace core
}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_OPTIONAL_CAPTURE_H_
