// SPDX-License-Identifier: Apache-2.0
// Those who want to hear of changes of levels. The core has one such list, and an optional library
// has its own until there is a core.
#ifndef HYBRIDLOG_DETAIL_WATCH_LIST_H_
#define HYBRIDLOG_DETAIL_WATCH_LIST_H_

#include <hybridlog/detail/abi/abi.h>

#include <cerrno>
#include <cstdint>
#include <ctime>

namespace hybridlog::detail {

// <unistd.h> would bring too many names into users' files.
#define HYBRIDLOG_DETAIL_SYMBOL_OF(prefix, name) HYBRIDLOG_DETAIL_TEXT_OF(prefix) name
#define HYBRIDLOG_DETAIL_TEXT_OF(prefix) #prefix
HYBRIDLOG_DETAIL_EXPORT int process_id() noexcept
    __asm__(HYBRIDLOG_DETAIL_SYMBOL_OF(__USER_LABEL_PREFIX__, "getpid"));

// One thread at a time runs the watches, under a lock. They may call any of these functions.
class HYBRIDLOG_DETAIL_HIDDEN WatchList {
 public:
  template <class Work>
  void with_lock(const Work& work) noexcept {
    if (is_held_here()) return work();
    for (const timespec pause{0, 100'000}; !try_lock();) nanosleep(&pause, nullptr);
    echoes_ = 0;
    work();
    unlock();
    run_while_due();
  }

  void add(abi::LevelWatch* watch) noexcept {
    with_lock([&] {
      watch->next = first_;
      first_ = watch;
      watch->look(watch);
    });
  }

  // Removes one watch, or those of one owner. None of them is running on another thread afterwards.
  void remove(const void* watch_or_owner) noexcept {
    with_lock([&] {
      for (abi::LevelWatch** at = &first_; *at != nullptr;) {
        abi::LevelWatch* const watch = *at;
        const bool is_meant = watch == watch_or_owner || watch->owner == watch_or_owner;
        if (is_meant && next_to_run_ == watch) next_to_run_ = watch->next;
        if (is_meant) *at = watch->next;
        if (!is_meant) at = &watch->next;
      }
    });
  }

  // Under with_lock(). Null if the list is empty.
  abi::LevelWatch* take_one() noexcept {
    abi::LevelWatch* const watch = first_;
    remove(watch);
    return watch;
  }

  // After a level has changed. It never waits: a thread that is running the watches goes round
  // again. Watches that keep setting each other off get a few rounds.
  void notify() noexcept {
    constexpr int kEchoes = 64;
    if (is_held_here() && ++echoes_ > kEchoes) return;
    __atomic_store_n(&is_due_, true, __ATOMIC_SEQ_CST);
    run_while_due();
  }

 private:
  // The process is part of it, since a forked child must not wait for its parent's thread.
  static constexpr int kThreadBits = 42;
  static std::uint64_t this_thread() noexcept {
    const std::uint64_t thread = reinterpret_cast<std::uintptr_t>(&errno) >> 6;
    return (static_cast<std::uint64_t>(process_id()) << kThreadBits) |
           (thread % (std::uint64_t{1} << kThreadBits));
  }

  bool is_held_here() const noexcept {
    return __atomic_load_n(&holder_, __ATOMIC_RELAXED) == this_thread();
  }
  bool try_lock() noexcept {
    const std::uint64_t self = this_thread();
    std::uint64_t holder = __atomic_load_n(&holder_, __ATOMIC_SEQ_CST);
    return holder >> kThreadBits != self >> kThreadBits &&
           __atomic_compare_exchange_n(&holder_, &holder, self, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
  }
  void unlock() noexcept { __atomic_store_n(&holder_, 0, __ATOMIC_SEQ_CST); }

  // Sequentially consistent: a thread that finds the lock taken has its mark seen by the holder.
  void run_while_due() noexcept {
    for (int echoes = 0; __atomic_load_n(&is_due_, __ATOMIC_SEQ_CST) && try_lock(); unlock()) {
      __atomic_store_n(&is_due_, false, __ATOMIC_SEQ_CST);
      echoes_ = echoes;
      for (abi::LevelWatch* watch = first_; watch != nullptr; watch = next_to_run_) {
        next_to_run_ = watch->next;
        watch->look(watch);
      }
      echoes = echoes_ != echoes ? echoes + 1 : 0;
    }
  }

  std::uint64_t holder_ = 0;
  bool is_due_ = false;
  // The rest is under the lock.
  abi::LevelWatch* first_ = nullptr;
  abi::LevelWatch* next_to_run_ = nullptr;
  int echoes_ = 0;
};

}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_WATCH_LIST_H_
