// <hybridlog/cuda.h> for host threads. HYBRIDLOG_DEVICE is the very code that a kernel runs, and
// only detail/device/thread.h is replaced, by atomics with the same orders.
#pragma once

#include <hybridlog/detail/abi/device_ring.h>

#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#define HYBRIDLOG_DETAIL_ON_DEVICE inline
#define HYBRIDLOG_DETAIL_KEEP_LOOP

namespace simulated {

inline thread_local unsigned block = 0;
inline thread_local unsigned lane = 0;

// How many more atomics this thread runs before it is interrupted, which may throw to stop it.
inline thread_local int steps_left = -1;
inline thread_local std::function<void()> interruption;

inline void step() {
  if (steps_left >= 0 && steps_left-- == 0) interruption();
}

// The blocks run side by side, and the lanes of each in turn. Returns when all have ended.
inline void launch(unsigned blocks, unsigned lanes, const std::function<void()>& kernel) {
  std::vector<std::thread> threads;
  for (unsigned its_block = 0; its_block < blocks; ++its_block) {
    threads.emplace_back([&, its_block] {
      for (block = its_block, lane = 0; lane < lanes; ++lane) kernel();
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace simulated

namespace hybridlog::detail::gpu {

using abi::device::Word;

template <int Order>
Word load(const Word& from) {
  simulated::step();
  return __atomic_load_n(&from, Order);
}

template <int Order>
void store(Word& to, Word value) {
  simulated::step();
  __atomic_store_n(&to, value, Order);
}

template <int Order>
Word add(Word& word, Word amount) {
  simulated::step();
  return __atomic_fetch_add(&word, amount, Order);
}

inline void raise_release(Word& word, Word value) {
  Word found = load<__ATOMIC_RELAXED>(word);
  while (!__atomic_compare_exchange_n(&word, &found, found < value ? value : found, true,
                                      __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
}

inline constexpr auto load_acquire = load<__ATOMIC_ACQUIRE>;
inline constexpr auto load_relaxed = load<__ATOMIC_RELAXED>;
inline constexpr auto store_release = store<__ATOMIC_RELEASE>;
inline constexpr auto add_relaxed = add<__ATOMIC_RELAXED>;
inline constexpr auto add_acq_rel = add<__ATOMIC_ACQ_REL>;

inline Word replace_zero(Word& word, Word value) {
  simulated::step();
  Word found = 0;
  __atomic_compare_exchange_n(&word, &found, value, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE);
  return found;
}

inline constexpr auto acquire_from_host = load<__ATOMIC_ACQUIRE>;
inline constexpr auto store_for_host = store<__ATOMIC_RELAXED>;
inline constexpr auto release_to_host = store<__ATOMIC_RELEASE>;

// No store of a host thread is lost to a fault that follows it.
inline void fence_for_host() {}

// ThreadSanitizer knows no fences. Updates of one shared word give the same order.
inline void full_fence() {
  static Word shared = 0;
  __atomic_fetch_add(&shared, 1, __ATOMIC_SEQ_CST);
}

// Like a GPU's, it starts where none of the host's clocks does.
inline Word nanoseconds() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<Word>(now.count()) + (Word{1} << 60);
}

template <class T>
T* not_hoisted(T* address) {
  return address;
}

inline Word block() { return simulated::block; }
inline Word lane() { return simulated::lane; }

}  // namespace hybridlog::detail::gpu

#include <hybridlog/cuda.h>
