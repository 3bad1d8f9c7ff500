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

// A lock that a forked child takes over, since it must not wait for its parent's thread.
class HYBRIDLOG_DETAIL_HIDDEN ForkSafeLock {
 public:
  static void pause() noexcept {
    const timespec time{0, 100'000};
    nanosleep(&time, nullptr);
  }

  bool is_held_here() const noexcept {
    return __atomic_load_n(&holder_, __ATOMIC_RELAXED) == this_thread();
  }
  bool is_held_by_another() const noexcept {
    const std::uint64_t self = this_thread();
    const std::uint64_t holder = __atomic_load_n(&holder_, __ATOMIC_SEQ_CST);
    return holder != self && holder >> kThreadBits == self >> kThreadBits;
  }
  bool try_lock() noexcept {
    const std::uint64_t self = this_thread();
    std::uint64_t holder = __atomic_load_n(&holder_, __ATOMIC_SEQ_CST);
    return holder >> kThreadBits != self >> kThreadBits &&
           __atomic_compare_exchange_n(&holder_, &holder, self, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
  }
  void lock() noexcept {
    while (!try_lock()) pause();
  }
  void unlock() noexcept { __atomic_store_n(&holder_, 0, __ATOMIC_SEQ_CST); }

 private:
  static constexpr int kThreadBits = 42;
  static std::uint64_t this_thread() noexcept {
    const std::uint64_t thread = reinterpret_cast<std::uintptr_t>(&errno) >> 6;
    return (static_cast<std::uint64_t>(process_id()) << kThreadBits) |
           (thread % (std::uint64_t{1} << kThreadBits));
  }

  std::uint64_t holder_ = 0;
};

// One thread at a time runs the list's watches, which may call any of these functions. Adding or
// removing one does not wait for another, which may need a lock that the caller has, as the GIL.
class HYBRIDLOG_DETAIL_HIDDEN WatchList {
 public:
  // No other thread runs the watches meanwhile.
  template <class Work>
  void with_lock(const Work& work) noexcept {
    if (runner_.is_held_here()) return work();
    runner_.lock();
    echoes_ = 0;
    work();
    runner_.unlock();
    run_while_due();
  }

  void add(abi::LevelWatch* watch) noexcept {
    watch->look(watch);
    links_.lock();
    watch->next = first_;
    __atomic_store_n(&first_, watch, __ATOMIC_RELEASE);  // last, in case of a fork
    links_.unlock();
    notify();  // the level may have changed since the look
  }

  // Removes one watch, or those of one owner. None of them is running on another thread afterwards.
  void remove(const void* watch_or_owner) noexcept {
    links_.lock();
    for (abi::LevelWatch** at = &first_; *at != nullptr;) {
      abi::LevelWatch* const watch = *at;
      const bool is_meant = watch == watch_or_owner || watch->owner == watch_or_owner;
      if (is_meant && next_to_run_ == watch) next_to_run_ = watch->next;
      if (is_meant) *at = watch->next;
      if (!is_meant) at = &watch->next;
    }
    while ((running_ == watch_or_owner || running_owner_ == watch_or_owner) &&
           runner_.is_held_by_another()) {
      links_.unlock();
      ForkSafeLock::pause();
      links_.lock();
    }
    links_.unlock();
  }

  // For a list that only changes under with_lock(). Null if it is empty.
  abi::LevelWatch* take_one() noexcept {
    abi::LevelWatch* const watch = first_;
    remove(watch);
    return watch;
  }

  // After a level has changed. It waits for no watch: a thread that is running them goes round
  // again. Watches that keep setting each other off get a few rounds.
  void notify() noexcept {
    constexpr int kEchoes = 64;
    if (runner_.is_held_here() && ++echoes_ > kEchoes) return;
    __atomic_store_n(&is_due_, true, __ATOMIC_SEQ_CST);
    run_while_due();
  }

 private:
  // Sequentially consistent: a thread that finds the lock taken has its mark seen by the holder.
  void run_while_due() noexcept {
    for (int echoes = 0; __atomic_load_n(&is_due_, __ATOMIC_SEQ_CST) && runner_.try_lock();
         runner_.unlock()) {
      __atomic_store_n(&is_due_, false, __ATOMIC_SEQ_CST);
      echoes_ = echoes;
      run_all();
      echoes = echoes_ != echoes ? echoes + 1 : 0;
    }
  }

  void run_all() noexcept {
    links_.lock();
    for (abi::LevelWatch* watch = first_; watch != nullptr; watch = next_to_run_) {
      next_to_run_ = watch->next;
      running_ = watch;
      running_owner_ = watch->owner;
      links_.unlock();
      watch->look(watch);
      links_.lock();
    }
    running_ = running_owner_ = nullptr;
    links_.unlock();
  }

  bool is_due_ = false;

  ForkSafeLock runner_;
  int echoes_ = 0;

  ForkSafeLock links_;  // for the rest, and never held while a watch runs
  abi::LevelWatch* first_ = nullptr;
  abi::LevelWatch* next_to_run_ = nullptr;
  const void* running_ = nullptr;
  const void* running_owner_ = nullptr;
};

}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_WATCH_LIST_H_
