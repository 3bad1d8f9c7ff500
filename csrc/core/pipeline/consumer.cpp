#include "core/pipeline/consumer.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

// A ring's oldest record.
struct Head {
  std::uint64_t ticks;
  Producer* producer;
};

constexpr auto kLater = [](const Head& one, const Head& other) { return one.ticks > other.ticks; };

abi::RecordHeader header_of(const char* record) {
  abi::RecordHeader header{};
  std::memcpy(&header, record, sizeof(header));
  return header;
}

// Tells a thread, as it ends, how far Python's queue holds the records that were taken meanwhile.
class NoteQueued {
 public:
  NoteQueued(Producer& producer, const PythonQueue& queue) : producer_(producer), queue_(queue) {}
  NoteQueued(const NoteQueued&) = delete;
  NoteQueued& operator=(const NoteQueued&) = delete;
  ~NoteQueued() {
    if (queue_.pushed() != before_) producer_.last_queued.store(queue_.pushed());
  }

 private:
  Producer& producer_;
  const PythonQueue& queue_;
  const std::uint64_t before_ = queue_.pushed();
};

bool fence_all_threads() {
  const auto membarrier = [](int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; };
  return membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
         (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
          membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}

void append_cause(Buffer& out, DropCause why, const Rings& rings) {
  switch (why) {
    case DropCause::DeviceFull:
      return out.append("kernels logged faster than their GPU's buffer was emptied");
    case DropCause::DeviceSites:
      return out.append("the kernels of one GPU have logged from too many call sites");
    case DropCause::DeviceUnfinished:
      return out.append("a kernel stopped in the middle of a log call");
    case DropCause::DeviceDamaged:
      return out.append("something has written over a GPU's buffer");
    case DropCause::NoRoom:
      if (!rings.producers.has_key())
        return out.append("the process had no pthread key left for hybridlog");
      out.append("the buffers were full (HYBRIDLOG_BUFFER_MB=");
      append_decimal(out, rings.budget.cap() >> 20);
      out.append(')');
  }
}

}  // namespace

Consumer::Consumer(const Registry& registry, Mirror& mirror, Rings& rings, Devices& devices,
                   PythonQueue& queue, SinkWriter& writer)
    : mirror_(mirror),
      rings_(rings),
      devices_(devices),
      queue_(queue),
      writer_(writer),
      router_(registry, mirror, writer, queue) {}

bool Consumer::route(const Entry& entry) {
  // What was logged with no Python goes the same way, whoever takes it.
  if (!rescuing_ || mirror_.python.load() == nullptr) return router_.route(entry);
  router_.rescue(entry);
  return true;
}

bool Consumer::route_notice(std::string_view text) {
  const Entry entry = router_.notice(text);
  return !entry.payload.empty() && route(entry);
}

void Consumer::take(Producer& producer, const char* bytes, const abi::RecordHeader& header) {
  // Member by member, since GCC clears the whole of an initialiser with a slow `rep stos`.
  Entry& entry = taken_;
  entry.facts = {header.site, rings_.counters.take(), rings_.clock.to_wall(header.ticks),
                 producer.thread, mirror_.context_version};
  entry.thread_name = producer.name();
  entry.payload = {bytes + sizeof(header), header.size - sizeof(header)};
  if (rescuing_ && is_short_of_time() && !producer.ring.is_near_end(header.size)) {
    skip(entry.facts.serial);
  } else if (!(rescuing_ ? route(entry) : router_.route_in_pass(entry))) {
    rings_.counters.lose(entry.facts.serial);
    ++unqueued_;
  }
  producer.ring.pop(header.size);
}

void Consumer::poll_devices(Look look, std::uint64_t cutoff) {
  devices_.for_each_polled([&](Device& device) {
    device.reader.poll(look, cutoff);
    if (!device.reader.take_damage_report()) return;
    notices_.append("something has written over the buffer of ");
    notices_.append(device.producer.name());
    notices_.append(", so records may be lost. Look for a write that is out of bounds");
    route_notice(notices_.view());
    notices_.clear();
  });
}

// Records past the cutoff wait for the next pass. That bounds this one, and keeps a record behind
// another thread's that caused it, even if that thread's ring is looked at first.
bool Consumer::take_records(std::uint64_t cutoff, Nanoseconds deadline, std::uint64_t limit) {
  writer_.note_progress();
  const auto is_due = [&](std::uint64_t ticks) {
    return ticks <= cutoff || ticks > rings_.clock.ticks();  // the second: the counter was reset
  };
  heads_.clear();
  rings_.producers.for_each([&](Producer& producer) {
    const char* record = producer.ring.peek();
    if (record == nullptr) return;
    heads_.append_object(Head{header_of(record).ticks, &producer});
    if (producer.thread == mirror_.main_thread.load()) ++mirror_.activity.main;
  });
  if (heads_.empty()) return true;
  rings_.clock.follow(rings_.clock.ticks());
  router_.begin_pass(mirror_.changes_made + rings_.producers.adopted());

  auto* const first = reinterpret_cast<Head*>(heads_.data());
  auto* last = reinterpret_cast<Head*>(heads_.end());
  std::make_heap(first, last, kLater);
  std::size_t taken = 0;
  Nanoseconds write_at = 0;
  while (first != last) {
    std::pop_heap(first, last--, kLater);
    Producer& producer = *last->producer;
    const std::uint64_t rival = first != last ? first->ticks : UINT64_MAX;
    const NoteQueued note(producer, queue_);
    while (const char* record = producer.ring.peek()) {
      const abi::RecordHeader header = header_of(record);
      if (!is_due(header.ticks)) break;
      if (header.ticks > rival) {
        last->ticks = header.ticks;
        std::push_heap(first, ++last, kLater);
        break;
      }
      if (taken == limit) return false;
      __builtin_prefetch(record + 1024);  // another processor's cache has it, as a rule
      take(producer, record, header);
      if (++taken % 4096 != 0) continue;
      // A long pass must not hold back a quiet sink's few lines, nor cut each batch short.
      if (monotonic_now() >= write_at) {
        writer_.write_all();
        write_at = monotonic_now() + (2 * kMillisecond);
      }
      writer_.note_progress();
      if (monotonic_now() >= deadline) return false;
    }
  }
  return true;
}

void Consumer::write_sinks(SinkWriter::Which which) {
  writer_.write_all(which);
  if (writer_.notices().empty()) return;
  notices_.swap(writer_.notices());
  for (std::string_view rest = notices_.view(); !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find('\0'));
    route_notice(text);
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
  }
  notices_.clear();
  writer_.write_all(which);
}

void Consumer::apply(const std::function<void()>& change) {
  ++mirror_.changes_made;
  writer_.without_writing(change);
}

bool Consumer::apply_next_change(Nanoseconds deadline) {
  std::unique_lock guard(config_mutex);
  const std::uint64_t cutoff = mirror_.postponed.front().ticks;
  guard.unlock();
  if (!take_records(cutoff, deadline)) return false;
  write_sinks();
  guard.lock();
  try {
    // A log call may need the mutex.
    if (const auto& change = mirror_.postponed.front().apply) apply(change);
  } catch (const std::exception&) {
    route_notice("a change of the logging configuration was lost, for want of memory");
  }
  mirror_.postponed.pop_front();
  ++mirror_.changes_applied;
  return true;
}

std::size_t Consumer::pass(Nanoseconds deadline) {
  const std::uint64_t before = rings_.counters.taken();
  // Read first: a change that is postponed from now on comes after every record that is taken.
  const std::uint64_t cutoff = rings_.clock.ticks();
  const std::uint64_t changes = mirror_.changes_postponed.load();
  poll_devices(Look::Thorough, cutoff);
  bool is_in_time = true;
  while (is_in_time && mirror_.changes_applied < changes) is_in_time = apply_next_change(deadline);
  if (is_in_time) take_records(cutoff, deadline);
  if (unreported_drops() != 0) report_drops_when_calm();
  write_sinks();
  return rings_.counters.taken() - before;
}

void Consumer::pass_unchanged(Nanoseconds deadline) {
  const std::uint64_t cutoff = rings_.clock.ticks();
  poll_devices(Look::Thorough, cutoff);
  take_records(cutoff, deadline);
  write_sinks();
}

bool Consumer::take_few() {
  constexpr std::uint64_t kFew = 1000;
  const std::uint64_t cutoff = rings_.clock.ticks();
  if (mirror_.has_postponed()) return false;
  bool took_all = false;
  writer_.without_writing([&] {
    poll_devices(Look::Quick, cutoff);
    took_all = take_records(cutoff, kNever, kFew);
  });
  return took_all;
}

std::uint64_t Consumer::unreported_drops(DropCause why) const {
  return rings_.counters.dropped(why) + (why == DropCause::NoRoom ? unqueued_ : 0) -
         reported_drops_[static_cast<std::size_t>(why)];
}

std::uint64_t Consumer::unreported_drops() const {
  std::uint64_t all = 0;
  for (const DropCause why : kDropCauses) all += unreported_drops(why);
  return all;
}

// One warning for a burst, once it is over, and one every ten seconds while it lasts.
void Consumer::report_drops_when_calm() {
  const Nanoseconds now = monotonic_now();
  if (drops_last_seen_ == 0) first_drop_at_ = now;
  if (drops_last_seen_ != unreported_drops()) last_drop_at_ = now;
  drops_last_seen_ = unreported_drops();
  if (now - last_drop_at_ > kSecond / 4 || now - first_drop_at_ > 10 * kSecond) report_drops();
}

bool Consumer::report_drops() {
  bool reported = false;
  for (const DropCause why : kDropCauses) reported = report_drops(why) || reported;
  return reported;
}

bool Consumer::report_drops(DropCause why) {
  const std::uint64_t count = unreported_drops(why);
  if (count == 0 ||
      (!rescuing_ && !rings_.budget.has_room(rings_.budget.block_size(), 50, Stage::Backlog))) {
    return false;
  }
  notices_.append("dropped ");
  append_decimal(notices_, count);
  notices_.append(" native records: ");
  append_cause(notices_, why, rings_);
  const bool reported = route_notice(notices_.view());
  if (reported) {
    reported_drops_[static_cast<std::size_t>(why)] += count;
    drops_last_seen_ = 0;
  }
  notices_.clear();
  return reported;
}

bool Consumer::is_short_of_time() {
  if (skip_from_ != 0 && monotonic_now() >= skip_from_) skip_from_ = 0;
  return skip_from_ == 0;
}

void Consumer::skip(Serial serial) {
  rings_.counters.lose(serial);
  ++skipped_;
}

void Consumer::rescue_queue(Nanoseconds deadline) {
  constexpr std::uint64_t kNewest = 256;
  if (queue_.reading().held_by_this_thread()) return;
  const TimedGuard reading(queue_.reading(), deadline);
  Entry entry{};
  for (std::size_t count = 1; reading && queue_.front(entry); ++count) {
    if (entry.facts.serial != 0 && is_short_of_time() &&
        queue_.pushed() - queue_.handled() > kNewest) {
      skip(entry.facts.serial);
    } else {
      router_.rescue(entry);
    }
    queue_.pop();
    if (count % 4096 == 0 && monotonic_now() >= deadline) break;
  }
}

void Consumer::show_queue(Nanoseconds deadline) {
  constexpr std::uint64_t kNewest = 1000;
  const TimedGuard reading(queue_.reading(), deadline);
  if (!reading) return;
  std::uint64_t left = queue_.pushed() - queue_.handled();
  if (left > kNewest) {
    notices_.append("the process may be ending; if it is, ");
    append_decimal(notices_, left - kNewest);
    notices_.append(" native records from before these are lost");
    if (const Entry notice = router_.notice(notices_.view()); !notice.payload.empty())
      router_.show(notice);
    notices_.clear();
  }
  queue_.for_each([&](const Entry& entry) {
    if (left-- <= kNewest && entry.settled.empty()) router_.show(entry);
  });
  writer_.write_all();
}

void Consumer::rescue(Nanoseconds deadline) {
  const Nanoseconds start = monotonic_now();
  rescuing_ = true;
  skip_from_ = start + ((deadline - start) / 2);
  writer_.wait_for_readers_until(skip_from_);
  rescue_queue(deadline);
  writer_.stop_waiting();
  poll_devices(Look::Last, rings_.clock.ticks());
  take_records(rings_.clock.ticks(), deadline);
  report_drops();
  if (skipped_ != 0) {
    notices_.append("dropped ");
    append_decimal(notices_, std::exchange(skipped_, 0));
    notices_.append(" native records: the process is ending, with no time to write them all");
    route_notice(notices_.view());
    notices_.clear();
  }
  write_sinks();
  writer_.wait_for_readers_until(0);
  rescuing_ = false;
}

void Consumer::write_fatal(std::uint32_t site, std::string_view thread_name,
                           std::string_view values) {
  const Entry::Facts facts{site, rings_.counters.take(), wall_now(), pthread_self(),
                           mirror_.context_version};
  router_.write_fatal({facts, thread_name, {}, values});
  writer_.stop_waiting();
  write_sinks();
}

bool Consumer::rings_are_empty() {
  bool empty = true;
  rings_.producers.for_each(
      [&](Producer& producer) { empty = empty && producer.ring.peek() == nullptr; });
  return empty;
}

bool Consumer::request_notify() {
  rings_.producers.for_each([](Producer& producer) { producer.request_notify(); });
  return fence_all_threads();  // 5 in ring.h
}

void Consumer::release_memory() {
  rings_.budget.trim();
  writer_.release_memory();
  router_.release_memory();
  heads_.release();
}

Counts Consumer::counts() {
  const std::uint64_t dropped = rings_.counters.dropped();
  const std::uint64_t kept =
      rings_.counters.taken() - std::min(rings_.counters.taken(), rings_.counters.lost());
  const std::uint64_t waiting = std::max(queue_.native_waiting(), writer_.native_lines_waiting());
  return {rings_.counters.taken() + dropped, kept - std::min(kept, waiting),
          rings_.counters.taken() - kept + dropped};
}

}  // namespace hybridlog::core
