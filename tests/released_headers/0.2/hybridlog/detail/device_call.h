// What a device thread runs at a log call. No step waits for another thread or for the host. All of
// it is inlined, since a call would cost the kernel a stack frame, and serialise its wgmma.
#ifndef HYBRIDLOG_DETAIL_DEVICE_CALL_H_
#define HYBRIDLOG_DETAIL_DEVICE_CALL_H_

#ifndef HYBRIDLOG_DETAIL_ON_DEVICE
#include <hybridlog/detail/device_thread.h>
#endif
// After it, since they use its names.
#include <hybridlog/detail/device_site.h>
#include <hybridlog/detail/device_values.h>

namespace hybridlog::detail::gpu {
namespace {

using abi::device::Handle;
using abi::device::kSlots;

// The host cannot read the device's counter, so the last thread of a burst copies it out. Some
// others do too, for a burst that never ends.
HYBRIDLOG_DETAIL_ON_DEVICE void count_miss(const Handle& handle, abi::device::Miss why) {
  Word& misses = handle.state->misses[why];
  const Word after = add_relaxed(misses, 1) + 1;
  if (after % 1024 != 1 && load_relaxed(misses) != after) return;
  const Word count = after - abi::device::kNoMisses;
  // All ones is no sealed number, so the host tells of damage.
  raise_for_host(handle.ring->misses[why], count >> 48 == 0 ? abi::device::seal(count) : ~Word{0});
  fence_for_host();
}

// Whether fewer than `share` slots are in use. It asks the host only when the ring seems full.
HYBRIDLOG_DETAIL_ON_DEVICE bool has_room(const Handle& handle, Word admitted, Word share) {
  // Acquire, twice: the host has read a slot before the tail that frees it. A tail may be newer
  // than `admitted`, and so above it.
  if (admitted < load_acquire(handle.state->tail) + share) return true;
  const Word tail = abi::device::unseal(acquire_from_host(handle.ring->tail), 0);
  if (admitted >= tail + share) return false;
  raise_release(handle.state->tail, tail);
  return true;
}

// As on the host, a flood of low levels leaves room for the higher ones.
HYBRIDLOG_DETAIL_ON_DEVICE bool admit(const Handle& handle, int level) {
  const Word share = kSlots / 8 * (level < 30 ? 6 : (level < 40 ? 7 : 8));
  Word& admitted = handle.state->admitted;
  // Once its share is full a flood only reads. Until then its threads can overshoot together, and
  // for that moment the ring seems fuller than it is, to the higher levels too.
  if (!has_room(handle, load_relaxed(admitted), share)) return false;
  if (has_room(handle, add_relaxed(admitted, 1), share)) return true;
  add_relaxed(admitted, ~Word{0});
  return false;
}

// A ticket cannot be given back, and a loop of compare-and-swap might never end. So threads are
// admitted first. Of the holders of tickets up to t, the one that was admitted last counted all the
// others, and saw a tail that frees the slot of t. The order of `head` hands that on.
HYBRIDLOG_DETAIL_ON_DEVICE bool take_ticket(const Handle& handle, int level, Word& ticket) {
  if (!admit(handle, level)) {
    // With a constant cause, ptxas makes one atomic of a whole warp's.
    count_miss(handle, abi::device::kFull);
    return false;
  }
  ticket = add_acq_rel(handle.state->head, 1);
  if (ticket >= abi::device::kFirstTicket && ticket - load_relaxed(handle.state->tail) < kSlots)
    return true;
  count_miss(handle, abi::device::kBadState);
  return false;
}

struct Slot {
  Word* next;
  Word check;

  HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE void add(Word word) {
    *next = word;
    next += kSlots;
    check = abi::device::mix(check, word);
  }
};

// The arguments are by value, so that none needs an address.
template <class... Args>
HYBRIDLOG_DETAIL_ON_DEVICE void write_record(Handle handle, const CallSite& site, Args... args) {
  static_assert(kWordsOf<Args...> <= abi::device::kValueWords,
                "a log call in device code takes at most 16 arguments, of which a dim3 is two");
  handle.ring = not_hoisted(handle.ring);
  handle.state = not_hoisted(handle.state);
  Word ticket = 0;
  const bool has_slot = take_ticket(handle, site.level, ticket);
  if (!has_slot && site.level < 40) return;
  abi::device::Ring& ring = *handle.ring;
  const Word at = ticket % kSlots;
  // Lets the host count the record if this thread gets no further.
  if (has_slot) store_for_host(ring.marks[at], ticket << 1);
  // An error is often followed by a trap, which stops all threads. So one that has no slot helps
  // to send the site, and does not get there long before those that have.
  const Word entry = entry_of(handle, site);
  if (!has_slot) return fence_for_host();
  Slot slot{ring.words[0] + (abi::device::kTime * kSlots) + at, abi::device::mix(site.key, ticket)};
  slot.add(nanoseconds());
  slot.add(handle.launched);
  slot.add((Word{handle.logger} << 32) | (lane() << 16) | entry);
  slot.add(block());
  slot.add(kKindsOf<Args...>);
  (add_value(slot, args), ...);
  ring.words[abi::device::kCheck][at] = slot.check;
  release_to_host(ring.marks[at], (ticket << 1) | 1);
  fence_for_host();
}

template <int Needed, unsigned FormatSize, class First, class... Args>
HYBRIDLOG_DETAIL_ON_DEVICE void log(const Handle& handle, const CallSite& site,
                                    [[maybe_unused]] First first, Args... args) {
  constexpr int kGiven = sizeof...(Args);
  static_assert(Needed != kMalformed,
                "malformed format string: write {{ and }} for braces, and {} or {0} for arguments");
  static_assert(Needed < 0 || Needed == kGiven,
                "the number of arguments differs from the number of {} in the format string");
  static_assert(Needed != kNotLiteral || kGiven == 0,
                "a format with arguments must be a string literal");
  static_assert(FormatSize <= abi::device::kFormatLimit,
                "a format in device code has at most 512 bytes");
  if constexpr (Needed == kNotLiteral && kGiven == 0) {
    write_record(handle, site, first);
  } else {
    write_record(handle, site, args...);
  }
}

}  // namespace
}  // namespace hybridlog::detail::gpu

#define HYBRIDLOG_DETAIL_DEVICE(logger, level, ...)                                              \
  do {                                                                                           \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(level)) {                                            \
      const ::hybridlog::abi::device::Handle hybridlog_handle =                                  \
          ::hybridlog::detail::Kernels::on_device(logger);                                       \
      if (HYBRIDLOG_DETAIL_UNLIKELY(hybridlog_handle.levels & (1U << (level) / 5))) {            \
        constexpr auto kHybridlogFormat = HYBRIDLOG_DETAIL_FORMAT(__VA_ARGS__);                  \
        constexpr ::hybridlog::detail::gpu::CallSite kHybridlogSite(level, __FILE__, __LINE__,   \
                                                                    __func__, kHybridlogFormat); \
        ::hybridlog::detail::gpu::log<kHybridlogFormat.needed, kHybridlogFormat.size>(           \
            hybridlog_handle, kHybridlogSite, __VA_ARGS__);                                      \
      }                                                                                          \
    }                                                                                            \
  } while (false)

#endif  // HYBRIDLOG_DETAIL_DEVICE_CALL_H_
