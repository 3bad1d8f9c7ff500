// The threads that log, each with its ring.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/ring/ring.h"

namespace hybridlog::core {

// In a scope, a call site gets this in the place of the ring's writer. Storing `head` then
// publishes nothing, and the call always goes on to hybridlog_notify().
struct UnpublishedWriter : RingWriter {
  Ring& ring;
};

// Lives in a page of its own, so that the consumer can end it without calling free().
struct Producer {
  Producer(Budget& budget, Block* own_page, Block* first_block, std::uint64_t its_thread,
           int its_kernel_id);

  std::string_view name() const { return {name_.data(), name_size_}; }
  // By its thread before its first record; after that, under the consumer's lock.
  void rename(std::string_view name);
  // Makes the thread call hybridlog_notify() after its next record.
  void request_notify() { __atomic_fetch_or(&ring.writer().notify, kWakeDrain, __ATOMIC_SEQ_CST); }
  // For the thread itself: asks for that call after every record, until one is due on return.
  void arm_on_return() {
    RingWriter& writer = ring.writer();
    writer.last_record = __atomic_load_n(&writer.head, __ATOMIC_RELAXED);
    if ((__atomic_load_n(&writer.notify, __ATOMIC_RELAXED) & kOnReturn) == 0)
      __atomic_fetch_or(&writer.notify, kOnReturn, __ATOMIC_RELAXED);
  }

  Ring ring;
  Block* const page;
  const std::uint64_t thread;  // Python's threading.get_ident()
  const int kernel_id;
  void* signal_stack = nullptr;
  // These two are the thread's own: see log_call/scopes.h.
  UnpublishedWriter unpublished{{{nullptr, nullptr, kUnpublished}, nullptr}, ring};
  bool may_be_in_scope = true;
  Producer* next = nullptr;
  std::atomic<bool> ended{false};
  std::atomic<std::uint64_t> last_queued{0};  // the number of its newest entry in Python's queue

 private:
  std::array<char, 256> name_{};
  std::size_t name_size_ = 0;
};

class Producers {
 public:
  // Without `fast_path`, call sites are never shown their writers, and so never read the counter.
  Producers(Budget& budget, bool fast_path);

  // False if the process had no pthread key left, so that no thread can have a ring.
  bool has_key() const { return has_key_; }

  // These are for the thread itself.
  Producer* current() const {
    void* value = has_key_ ? pthread_getspecific(key_) : nullptr;
    return value != this ? static_cast<Producer*>(value) : nullptr;
  }
  // Null if a record of this level may not have the memory.
  Producer* register_thread(int level, std::string_view name);

  // From any thread: a ring that is no thread's, for the consumer to write. It is never ended.
  Producer* add_source(std::string_view name);

  // Under the consumer's lock: how many threads for_each() has ever come across.
  std::uint64_t adopted() const { return adopted_; }

  // In a forked child: no thread may write to the parent's rings, or end them.
  void abandon() const;

  // Under the consumer's lock. Also ends the rings of threads that are gone, once they are empty.
  template <class Visit>
  void for_each(const Visit& visit) {
    adopt_new();
    for (Producer** link = &known_; *link != nullptr;) {
      Producer& producer = **link;
      // Acquire: pairs with the release in thread_ended(), so its last record is seen.
      if (producer.ended.load(std::memory_order_acquire) && producer.ring.peek() == nullptr) {
        *link = producer.next;
        destroy(producer);
      } else {
        visit(producer);
        link = &producer.next;
      }
    }
  }

 private:
  static void thread_ended(void* value);
  Producer* make(int level, std::string_view name, std::uint64_t thread, int kernel_id);
  void announce(Producer& producer);
  void adopt_new();
  void destroy(Producer& producer);

  Budget& budget_;
  const bool fast_path_;
  // Its value is the thread's Producer, and `this` once that has ended.
  pthread_key_t key_{};
  const bool has_key_;
  std::atomic<Producer*> new_{nullptr};
  Producer* known_ = nullptr;
  std::uint64_t adopted_ = 0;
};

}  // namespace hybridlog::core
