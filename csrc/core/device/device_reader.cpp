#include "core/device/device_reader.h"

#include <cstring>

#include "core/device/slot.h"
#include "core/format/encode.h"

namespace hybridlog::core {
namespace {

using abi::device::kFirstTicket;
using abi::device::kSlots;
using abi::device::Word;

// A thread that was only held up, as by another process's turn on the device, is back by then.
constexpr Nanoseconds kTimeout = kSecond;

constexpr Word whole_mark(Word ticket) { return (ticket << 1) | 1; }

// Whether a log call can have left this mark in the ticket's slot, on this lap or an earlier one.
bool is_plausible(Word mark, Word ticket) {
  const Word writer = mark >> 1;
  return writer <= ticket && writer >= kFirstTicket - kSlots && (ticket - writer) % kSlots == 0;
}

}  // namespace

DeviceReader::DeviceReader(int device, abi::device::Ring& ring, Producer& producer,
                           std::uint32_t first_site, Registry& registry, Rings& rings)
    : device_(device),
      ring_(ring),
      producer_(producer),
      registry_(registry),
      rings_(rings),
      sites_(registry, ring, first_site),
      looked_at_(rings.clock.ticks()) {
  // As if a lap were over, so that a zero anywhere is a sign of damage.
  for (Word ticket = tail_ - kSlots; ticket != tail_; ++ticket)
    ring.marks[ticket % kSlots] = whole_mark(ticket);
  for (Word& misses : ring.misses) misses = abi::device::seal(0);
  ring.tail = abi::device::seal(tail_);
}

void DeviceReader::describe(abi::device::State& state) const {
  state.admitted = state.head = state.tail = tail_;
  for (std::size_t why = 0; why < misses_.size(); ++why)
    state.misses[why] = abi::device::kNoMisses + misses_[why];
  sites_.tell(state);
}

void DeviceReader::poll(Look look, std::uint64_t cutoff) {
  const std::uint64_t began_at = rings_.clock.ticks();
  find_end(look);
  if (tail_ != end_) take_whole_slots(cutoff);
  free_slots(look);
  count_misses();
  if (look == Look::Quick) return;
  if (tail_ >= unseen_from_) looked_before_tail_at_ = looked_at_;
  unseen_from_ = end_;
  looked_at_ = began_at;
}

Word DeviceReader::mark_of(Word ticket) const {
  // Acquire: pairs with the release in the device's write_record().
  return __atomic_load_n(&ring_.marks[ticket % kSlots], __ATOMIC_ACQUIRE);
}

void DeviceReader::find_end(Look look) {
  for (Word ticket = end_, limit = tail_ + kSlots; ticket != limit; ++ticket) {
    const Word mark = mark_of(ticket);
    if (mark >> 1 == ticket) {
      end_ = ticket + 1;
    } else if (look == Look::Quick) {
      return;
    } else if (mark != whole_mark(ticket - kSlots) && !is_plausible(mark, ticket)) {
      is_damaged_ = true;
    }
  }
}

// A slot that is not whole holds up no other, since its thread may never come back.
void DeviceReader::take_whole_slots(std::uint64_t cutoff) {
  // Backwards: once a thread's record is seen, so are all its earlier ones.
  for (Word ticket = end_; ticket-- != tail_;) {
    if (progress_of(ticket) == Progress::Awaited && mark_of(ticket) == whole_mark(ticket))
      progress_of(ticket) = Progress::Whole;
  }
  clock_.begin_batch(rings_.clock, cutoff);
  for (Word ticket = tail_; ticket != end_; ++ticket) {
    if (progress_of(ticket) != Progress::Whole) continue;
    take(ticket);
    progress_of(ticket) = Progress::Done;
  }
}

void DeviceReader::take(Word ticket) {
  const Slot slot(ring_, ticket);
  if (slot.entry() == abi::device::kNoEntry)
    return rings_.counters.count_drop(DropCause::DeviceSites);
  const DeviceSites::Site* site = sites_.find(slot.entry());
  const abi::Gate* logger = registry_.tree.with_id(slot.logger());
  if (site == nullptr || logger == nullptr || !slot.is_intact(site->key)) return drop_damaged();
  const int level = registry_.sites[site->id].level;
  if (level < __atomic_load_n(&logger->level, __ATOMIC_RELAXED) &&
      unfiltered_at_.load() <= looked_at_)
    return;

  record_.clear();
  encode_scalar(record_, Tag::Logger, logger);
  if (!slot.append_values(record_, device_)) return drop_damaged();
  const abi::RecordHeader header{
      static_cast<std::uint32_t>(sizeof(header) + record_.size()), site->id,
      clock_.to_ticks(slot.time(), slot.launched(),
                      ticket >= unseen_from_ ? looked_at_ : looked_before_tail_at_)};
  char* out = record_.failed() ? nullptr : producer_.ring.reserve(header.size, level);
  if (out == nullptr) return rings_.counters.count_drop();
  std::memcpy(out, &header, sizeof(header));
  std::memcpy(out + sizeof(header), record_.data(), record_.size());
  producer_.ring.publish(header.size);
}

void DeviceReader::drop_damaged() { rings_.counters.count_drop(DropCause::DeviceDamaged); }

// If such a thread does come back, the check of a slot that it spoils counts that one too.
void DeviceReader::give_up_below(Word limit) {
  for (Word ticket = tail_; ticket < limit; ++ticket) {
    if (std::exchange(progress_of(ticket), Progress::Done) == Progress::Done) continue;
    rings_.counters.count_drop(is_plausible(mark_of(ticket), ticket) ? DropCause::DeviceUnfinished
                                                                     : DropCause::DeviceDamaged);
  }
}

void DeviceReader::free_slots(Look look) {
  if (look == Look::Quick && tail_ == end_) return;
  const Nanoseconds now = monotonic_now();
  if (look == Look::Last) give_up_below(end_);
  if (now - awaited_since_ >= kTimeout) give_up_below(awaited_below_);
  for (; tail_ != end_ && progress_of(tail_) == Progress::Done; ++tail_)
    progress_of(tail_) = Progress::Awaited;
  if (tail_ >= awaited_below_) {
    awaited_below_ = end_;
    awaited_since_ = now;
  }
  // Release: pairs with the acquire in the device's has_room(). Stored even if it has not moved,
  // which mends it.
  __atomic_store_n(&ring_.tail, abi::device::seal(tail_), __ATOMIC_RELEASE);
}

void DeviceReader::count_misses() {
  for (const auto why : {abi::device::kFull, abi::device::kBadState}) {
    const Word sealed = __atomic_load_n(&ring_.misses[why], __ATOMIC_RELAXED);
    const Word count = abi::device::unseal(sealed, 0);
    if (abi::device::seal(count) != sealed) {
      is_damaged_ = true;
      // Kernels of older headers only ever raise it, and might never pass what is there.
      __atomic_store_n(&ring_.misses[why], abi::device::seal(misses_[why]), __ATOMIC_RELAXED);
    } else if (count > misses_[why]) {
      rings_.counters.count_drop(
          why == abi::device::kFull ? DropCause::DeviceFull : DropCause::DeviceDamaged,
          count - std::exchange(misses_[why], count));
    }
  }
}

}  // namespace hybridlog::core
