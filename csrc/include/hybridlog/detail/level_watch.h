// SPDX-License-Identifier: Apache-2.0
// Calls a library back when a logger's level changes.
#ifndef HYBRIDLOG_DETAIL_LEVEL_WATCH_H_
#define HYBRIDLOG_DETAIL_LEVEL_WATCH_H_

#include <hybridlog/detail/call_site.h>
#include <hybridlog/detail/text_stream.h>
#ifdef HYBRIDLOG_OPTIONAL
#include <hybridlog/detail/optional_levels.h>
#endif

namespace hybridlog {

// Its end stops the callback, and waits for it if another thread is running it.
class LevelWatch {
 public:
  HYBRIDLOG_DETAIL_INLINE LevelWatch() = default;
  HYBRIDLOG_DETAIL_INLINE LevelWatch(abi::LevelWatch* watch, void (*end)(abi::LevelWatch*)) noexcept
      : watch_(watch), end_(end) {}
  HYBRIDLOG_DETAIL_INLINE LevelWatch(LevelWatch&& other) noexcept
      : watch_(other.watch_), end_(other.end_) {
    other.watch_ = nullptr;
  }
  HYBRIDLOG_DETAIL_INLINE LevelWatch& operator=(LevelWatch&& other) noexcept {
    const LevelWatch before(watch_ != other.watch_ ? watch_ : nullptr, end_);
    abi::LevelWatch* const watch = other.watch_;
    other.watch_ = nullptr;
    watch_ = watch;
    end_ = other.end_;
    return *this;
  }
  HYBRIDLOG_DETAIL_INLINE ~LevelWatch() {
    if (watch_ != nullptr) end_(watch_);
  }

 private:
  abi::LevelWatch* watch_ = nullptr;
  void (*end_)(abi::LevelWatch*) = nullptr;
};

namespace detail {
namespace {

// `read` gives the level that is followed.
template <class Read, class Callback>
struct Watch : abi::LevelWatch {
  Read read;
  Callback callback;
  long long told = 1LL << 32;  // no int

  // A static of the library's own, so it ends as that is unloaded, and at exit.
  struct Owner {
    Owner() = default;
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    ~Owner() { HYBRIDLOG_DETAIL_CORE(unwatch)(this); }
  };

  // The callback may end its own watch.
  static void look_at(abi::LevelWatch* base) noexcept {
    auto& self = *static_cast<Watch*>(base);
    const auto level = self.read();
    if (self.told == static_cast<int>(level)) return;
    self.told = static_cast<int>(level);
    const auto report = [](const std::string& error) {
      const std::string text = "a callback of on_level_change() ended with " + error;
      HYBRIDLOG_DETAIL_CORE(log_text)(HYBRIDLOG_DETAIL_CORE(logger)("hybridlog", 9), 40,
                                      text.data(), text.size(), "hybridlog", 0, "");
    };
    or_exception_text([&] { static_cast<void>(self.callback(level)); }, report);
  }

  static void end(abi::LevelWatch* base) {
    HYBRIDLOG_DETAIL_CORE(unwatch)(base);
    delete static_cast<Watch*>(base);
  }
};

template <class Read, class Callback>
LevelWatch watch_level(Read read, Callback callback) {
  using Own = Watch<Read, Callback>;
  static const typename Own::Owner owner;
  auto* watch = new Own{{nullptr, &Own::look_at, &owner}, read, static_cast<Callback&&>(callback)};
  HYBRIDLOG_DETAIL_CORE(watch)(watch);
  return {watch, &Own::end};
}

}  // namespace
}  // namespace detail
}  // namespace hybridlog

#endif  // HYBRIDLOG_DETAIL_LEVEL_WATCH_H_
