#include "core/ring/producers.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <new>

#include "core/base/signal_stack.h"
#include "core/base/text.h"

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
hybridlog::abi::WriterSlot hybridlog_writers[std::size_t{1} << hybridlog::abi::kSlotBits];

namespace hybridlog::core {

static_assert(sizeof(Block) + sizeof(Producer) <= Budget::kPage);

namespace {

// The one that is in use, for the key's destructor. Not thread_local, whose first use on a thread
// allocates, and aborts the process if it cannot.
Producers* keys_owner = nullptr;

}  // namespace

Producer::Producer(Budget& budget, Block* own_page, Block* first_block, std::uint64_t its_thread,
                   int its_kernel_id)
    : ring(budget, Stage::Ring, first_block),
      page(own_page),
      thread(its_thread),
      kernel_id(its_kernel_id) {
  ring.writer().notify = kWakeDrain;
}

void Producer::rename(std::string_view name) {
  name = name.substr(0, name_.size());
  while (!is_utf8(name)) name.remove_suffix(1);
  name_size_ = name.copy(name_.data(), name_.size());
}

Producers::Producers(Budget& budget, bool fast_path)
    : budget_(budget),
      fast_path_(fast_path),
      has_key_(pthread_key_create(&key_, thread_ended) == 0) {
  keys_owner = this;
}

Producer* Producers::make(int level, std::string_view name, std::uint64_t thread, int kernel_id) {
  Block* page = budget_.take_block(Budget::kPage, level, Stage::Ring);
  if (page == nullptr) return nullptr;
  Block* first = budget_.take_block(Budget::kPage, level, Stage::Ring);
  if (first == nullptr) {
    budget_.give_back(page, Stage::Ring);
    return nullptr;
  }
  auto* producer = new (page->data()) Producer(budget_, page, first, thread, kernel_id);
  producer->rename(name);
  return producer;
}

void Producers::announce(Producer& producer) {
  // Sequentially consistent: a drain that parks sees this ring, or this thread sees it parked.
  producer.next = new_.load();
  while (!new_.compare_exchange_weak(producer.next, &producer)) {
  }
}

Producer* Producers::add_source(std::string_view name) {
  Producer* producer = make(INT_MAX, name, 0, 0);
  if (producer != nullptr) announce(*producer);
  return producer;
}

Producer* Producers::register_thread(int level, std::string_view name) {
  if (!has_key_) return nullptr;
  Producer* producer = make(level, name, pthread_self(), static_cast<int>(syscall(SYS_gettid)));
  if (producer == nullptr) return nullptr;
  // Such a thread may be in its last round of destructors, after which nothing would free its slot,
  // and the next thread at its address would write to its ring.
  const bool has_ended = pthread_getspecific(key_) == this;
  if (pthread_setspecific(key_, producer) != 0) {
    destroy(*producer);
    return nullptr;
  }

  abi::WriterSlot& slot = abi::slot_of(abi::thread_pointer());
  std::uintptr_t nobody = 0;
  // Acquire: pairs with the release in thread_ended(), by the slot's last owner.
  if (fast_path_ && !has_ended &&
      __atomic_compare_exchange_n(&slot.thread, &nobody, abi::thread_pointer(), false,
                                  __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
    slot.writer = &producer->ring.writer();
  }
  announce(*producer);
  return producer;
}

// A destructor that runs later and logs registers the thread again.
void Producers::thread_ended(void* value) {
  pthread_setspecific(keys_owner->key_, keys_owner);
  if (value == keys_owner) return;
  abi::WriterSlot& slot = abi::slot_of(abi::thread_pointer());
  if (__atomic_load_n(&slot.thread, __ATOMIC_RELAXED) == abi::thread_pointer()) {
    __atomic_store_n(&slot.thread, 0, __ATOMIC_RELEASE);
  }
  auto& ended = *static_cast<Producer*>(value);
  remove_signal_stack(ended.signal_stack);
  ended.ended.store(true, std::memory_order_release);
}

void Producers::abandon() const {
  if (!has_key_) return;
  pthread_setspecific(key_, nullptr);
  pthread_key_delete(key_);
  for (abi::WriterSlot& slot : hybridlog_writers) {
    if (slot.thread != 0) slot = {};
  }
}

void Producers::adopt_new() {
  if (new_.load() == nullptr) return;
  for (Producer* producer = new_.exchange(nullptr); producer != nullptr;) {
    Producer* next = producer->next;
    producer->next = known_;
    known_ = producer;
    ++adopted_;
    producer = next;
  }
}

void Producers::destroy(Producer& producer) {
  Block* page = producer.page;
  producer.~Producer();
  budget_.give_back(page, Stage::Ring);
}

}  // namespace hybridlog::core
