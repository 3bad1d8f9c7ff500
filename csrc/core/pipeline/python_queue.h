// The records that Python has yet to see, oldest first.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/base/lock.h"
#include "core/registry/settings.h"
#include "core/ring/counters.h"
#include "core/ring/ring.h"

namespace hybridlog::core {

// A record as the consumer took it from a ring. The views do not own.
struct Entry {
  struct Facts {
    std::uint32_t site;
    Serial serial;
    Nanoseconds time;
    std::uint64_t thread;
    std::uint64_t context_version;
    // Copied from its Route as it is queued.
    bool is_standard = false;
    bool meets_mask = false;
    std::uint32_t lines_version = 0;  // the tree's route_version() if it has `lines`
    std::uint32_t batch = 0;          // the first line's sink's
  } facts;
  std::string_view thread_name;
  std::string_view settled;  // SinkIds that have had the record, and skip it when Python calls
  std::string_view payload;
  std::string_view lines{};  // see standard_lines.h

  bool is_settled(SinkId sink) const {
    for (std::size_t at = 0; at < settled.size(); at += sizeof(SinkId)) {
      if (std::memcmp(settled.data() + at, &sink, sizeof(SinkId)) == 0) return true;
    }
    return false;
  }
};

// Entries are numbered from 1. One stays here until its handlers have returned, so that a crash in
// between does not lose it.
class PythonQueue {
 public:
  explicit PythonQueue(Budget& budget);

  // Any thread. Sequentially consistent, for the delivery thread's parking.
  std::uint64_t pushed() const { return pushed_.load(); }
  std::uint64_t handled() const { return handled_.load(); }
  const std::atomic<std::uint64_t>& handled_counter() const { return handled_; }
  bool empty() const { return handled() >= pushed(); }
  std::uint64_t native_waiting() const { return native_waiting_.load(); }

  // The last entry that no sink has written, or that one of ours or a standard handler still
  // awaits.
  std::atomic<std::uint64_t> last_unwritten{0};

  // Under the consumer's lock. False if there is no room for a record of this level.
  bool push(const Entry& entry, int level);

  // Under reading(), which is taken after the consumer's lock if both are needed.
  Lock& reading() { return reading_; }
  bool front(Entry& entry);
  void pop();
  // Visits some entries from the front on, until `visit` returns false.
  template <class Visit>
  void look_ahead(const Visit& visit) {
    Entry entry{};
    for (std::string_view rest = ring_.peek_several(); !rest.empty();) {
      rest.remove_prefix(read(rest.data(), entry));
      if (!visit(entry)) return;
    }
  }
  // The entries whose lines a thread of Python has taken.
  struct InHand {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    std::size_t lines_begun = 0;          // of each entry
    int thread = 0;                       // the kernel's id
    Nanoseconds has_room_since = kNever;  // the stream of the last line that was begun
  } in_hand;
  // Set before the last rescue, which would repeat a line that Python began meanwhile. Any thread.
  std::atomic<bool> refuses_new_lines{false};
  bool has_lines_begun() const { return handled() < in_hand.last && in_hand.lines_begun != 0; }

  // Under both locks.
  template <class Visit>
  void for_each(const Visit& visit) const {
    ring_.for_each_unread([&](const char* bytes) {
      Entry entry{};
      const std::size_t size = read(bytes, entry);
      visit(entry);
      return size;
    });
  }

 private:
  struct Header {
    Entry::Facts facts;
    std::uint32_t name_size;
    std::uint32_t settled_size;
    std::uint64_t payload_size;
    std::uint64_t lines_size;

    std::size_t total() const {
      return sizeof(Header) + name_size + settled_size + payload_size + lines_size;
    }
  };

  // Returns the entry's size.
  static std::size_t read(const char* bytes, Entry& entry);

  Ring ring_;
  Lock reading_;
  std::atomic<std::uint64_t> pushed_{0};
  std::atomic<std::uint64_t> handled_{0};
  std::atomic<std::uint64_t> native_waiting_{0};
};

}  // namespace hybridlog::core
