// SPDX-License-Identifier: Apache-2.0
// Levels that an optional library sets and watches. It keeps them itself until there is a core, and
// then hands them over. Templates, so that a file which uses none of this does not compile it.
#ifndef HYBRIDLOG_DETAIL_OPTIONAL_LEVELS_H_
#define HYBRIDLOG_DETAIL_OPTIONAL_LEVELS_H_

#include <hybridlog/detail/optional_core.h>
#include <hybridlog/detail/watch_list.h>

namespace hybridlog::detail {

// One for all of a library's files. Its lock also guards changes of hybridlog_own_levels.
template <int Version>
struct HYBRIDLOG_DETAIL_HIDDEN EarlyLevels {
  static inline WatchList watches;
  static inline bool are_handed_over = false;
};

namespace {
namespace core {

template <class Own>
void hand_over(const abi::CoreTable& core) noexcept {
  const hybridlog_own_level* own = Own::are_handed_over ? nullptr : hybridlog_own_levels;
  Own::are_handed_over = true;
  for (; own != nullptr; own = own->next) {
    if (own->is_set != 0) core.set_level(core.logger(own->name, strlen(own->name)), own->level);
  }
  while (abi::LevelWatch* watch = Own::watches.take_one()) core.watch(watch);
}

template <class Own>
void on_join() noexcept {
  Own::watches.with_lock([] { hand_over<Own>(table()); });
}

// Calls `early` with the library's own list if there is no core. Else it returns the core.
template <class Early, class Own = EarlyLevels<abi::kVersion>>
const abi::CoreTable* core_or_else(const Early& early) noexcept {
  const int saved_errno = errno;
  const abi::CoreTable* core = find();
  Own::watches.with_lock([&] {
    // Sequentially consistent: this thread sees the core, or the core sees the function.
    __atomic_store_n(&HYBRIDLOG_DETAIL_LINK.on_join, &on_join<Own>, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&HYBRIDLOG_DETAIL_LINK.core, __ATOMIC_SEQ_CST) == nullptr)
      return early(Own::watches);
    core = find();
    hand_over<Own>(*core);
  });
  errno = saved_errno;
  return core;
}

inline const char* name_of(LoggerRef logger) noexcept {
  const EarlyLogger* early = early_of(logger);
  return early == nullptr || early->name == "root" ? "" : early->name.c_str();
}

// Under the lock. The entries are never freed.
template <class Name>
void keep_level(Name name, int level, bool is_set) noexcept {
  hybridlog_own_level* own = hybridlog_own_levels;
  while (own != nullptr && strcmp(own->name, name) != 0) own = own->next;
  if (own == nullptr) {
    own = quietly([&] { return new hybridlog_own_level{hybridlog_own_levels, name, level, 0}; });
    if (own == nullptr) return;
    __atomic_store_n(&hybridlog_own_levels, own, __ATOMIC_RELEASE);
  }
  own->is_set = is_set ? 1 : 0;
  __atomic_store_n(&own->level, level, __ATOMIC_RELAXED);
}

// Under the lock, before open_link_to(): the link's gate then no longer tells the root's level.
template <class Name = const char*>
void keep_root_level() noexcept {
  if (hybridlog_own_levels == nullptr) keep_level<Name>("", hybridlog_stderr_level(""), false);
}

// Under the lock. The link's gate is the lowest of all the levels.
inline void open_link_to(int level) noexcept {
  std::int32_t* const gate = &HYBRIDLOG_DETAIL_LINK.level;
  std::int32_t lowest = __atomic_load_n(gate, __ATOMIC_RELAXED);
  if (level < lowest && lowest > 0) {  // this fails if a core has come meanwhile
    __atomic_compare_exchange_n(gate, &lowest, level > 0 ? level : 0, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
  }
}

template <class Ref>
void set_level(Ref logger, int level) noexcept {
  const abi::CoreTable* core = core_or_else([&](WatchList& watches) {
    keep_root_level();
    keep_level(name_of(logger), level, true);
    open_link_to(hybridlog_stderr_level(name_of(logger)));
    watches.notify();
  });
  if (core == nullptr) return;
  EarlyLogger* early = early_of(logger);
  core->set_level(early != nullptr ? join(*early) : gate_of(logger), level);
}

template <class Ref>
int level(Ref logger) noexcept {
  const abi::CoreTable* core = find();
  if (core == nullptr) return hybridlog_stderr_level(name_of(logger));
  EarlyLogger* early = early_of(logger);
  return core->level(early != nullptr ? join(*early) : gate_of(logger));
}

template <class Ref>
int shown_level(Ref logger) noexcept {
  const abi::CoreTable* core = find();
  if (core == nullptr) return hybridlog_stderr_threshold(name_of(logger));
  EarlyLogger* early = early_of(logger);
  return core->shown_level(early != nullptr ? join(*early) : gate_of(logger));
}

template <class Watch>
void watch(Watch* one) noexcept {
  if (const auto* core = core_or_else([&](WatchList& watches) { watches.add(one); }))
    core->watch(one);
}

template <class Key>
void unwatch(const Key* key) noexcept {
  if (const auto* core = core_or_else([&](WatchList& watches) { watches.remove(key); }))
    core->unwatch(key);
}

}  // namespace core

template <class Ref>
int threshold_of(Ref logger) noexcept {
  const abi::Gate* gate = core::gate_of(logger);
  if (gate != nullptr) return __atomic_load_n(&gate->level, __ATOMIC_RELAXED);
  return core::find() != nullptr ? core::level(logger)
                                 : hybridlog_stderr_threshold(core::name_of(logger));
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_OPTIONAL_LEVELS_H_
