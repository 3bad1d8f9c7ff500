#include "core/log_call/slow_path.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/base/keep_errno.h"
#include "core/base/signal_stack.h"
#include "core/base/text.h"
#include "core/format/encode.h"
#include "core/format/numbers.h"
#include "core/log_call/scopes.h"
#include "core/pipeline/on_return.h"
#include "core/process/process.h"
#include "core/signals/signals.h"

namespace hybridlog::core {
namespace {

Producer* register_thread(int level) {
  Rings& rings = pipeline().rings;
  if (!rings.budget.has_room(2 * Budget::kPage, level, Stage::Ring)) return nullptr;
  Buffer name;
  append_thread_name(name);
  Producer* producer = rings.producers.register_thread(level, name.view());
  if (producer != nullptr && producer->thread == mirror().main_thread.load())
    producer->arm_on_return();
  if (producer != nullptr && Process::get().environment.handle_signals) {
    producer->signal_stack = add_signal_stack();
    catch_crashes();
  }
  return producer;
}

// For HYBRIDLOG_SYNC and AddressSanitizer.
void write_now() {
  if (consumer().lock().held_by_this_thread()) return;
  bool is_written = true;
  pipeline().as_consumer([&] {
    consumer().pass();
    is_written = pipeline().writer.all_written();
  });
  if (!is_written) pipeline().wait_for_sinks(kNever, 2 * kSecond);
}

// The call site has written its values up to the writer's head.
void publish_with_scope(const UnpublishedWriter& writer) {
  Ring& ring = writer.ring;
  char* const record = __atomic_load_n(&ring.writer().head, __ATOMIC_RELAXED);
  char* const values = record + sizeof(abi::RecordHeader);
  const auto size = static_cast<std::uint32_t>(
      sizeof(abi::RecordHeader) +
      append_scope_fields(values, static_cast<std::size_t>(writer.head - values)));
  std::memcpy(record + offsetof(abi::RecordHeader, size), &size, sizeof(size));
  ring.publish(size);
  ring.hide_room();
  std::atomic_signal_fence(std::memory_order_seq_cst);  // 5 in ring.h
  if (__atomic_load_n(&ring.writer().notify, __ATOMIC_RELAXED) != 0)
    notify_after_record(ring.writer());
}

__attribute__((noinline)) void handle_notify(RingWriter& writer, std::uint32_t reasons,
                                             const char* record) {
  if (reasons == kUnpublished) return publish_with_scope(static_cast<UnpublishedWriter&>(writer));
  const bool is_due =
      (reasons & kOnReturn) != 0 && is_due_on_return(registry(), mirror(), writer, record);
  if (!is_due && reasons == kOnReturn) return;
  const KeepErrno keep;
  Producer& producer = *pipeline().rings.producers.current();
  producer.ring.leave_huge_block();
  // Cleared before the drain's state is read: if the drain sets it again, it is seen parking.
  __atomic_fetch_and(&writer.notify, is_due ? 0 : kOnReturn, __ATOMIC_SEQ_CST);
  const PythonHooks* python = mirror().python.load();
  if (python != nullptr) python->thread_logged(is_due);
  watcher().resume();
  if (!pipeline().wake_drain()) {
    producer.request_notify();
    pipeline().drain_here();
  }
  if (Process::get().environment.writes_in_call) {
    producer.request_notify();
    write_now();
  }
}

bool has_lost_none_since_asked(Nanoseconds deadline) {
  static std::uint64_t known = 0;  // under the consumer's lock
  const TimedGuard guard(consumer().lock(), deadline);
  if (!guard) return false;
  const std::uint64_t lost = consumer().counts().dropped;
  return std::exchange(known, lost) >= lost;
}

template <class Wires>
void write(std::uint32_t site, int level, const Wires& wires) {
  const std::size_t size = sizeof(abi::RecordHeader) + size_of(wires);
  abi::Writer* writer = reserve_record(size, site, level);
  if (writer == nullptr) return;
  char* const record = __atomic_load_n(&writer->head, __ATOMIC_RELAXED);
  put_all(record + sizeof(abi::RecordHeader), wires);
  __atomic_store_n(&writer->head, record + size, __ATOMIC_RELEASE);  // 1 in ring.h
  std::atomic_signal_fence(std::memory_order_seq_cst);               // 5
  if (__atomic_load_n(&writer->notify, __ATOMIC_RELAXED) != 0) notify_after_record(*writer);
}

inline abi::Writer* reserve(Producer* producer, const abi::RecordHeader& header, std::size_t size,
                            int level) {
  char* out =
      producer != nullptr && size <= UINT32_MAX ? producer->ring.reserve(size, level) : nullptr;
  if (out == nullptr) {
    count_drop();
    return nullptr;
  }
  std::memcpy(out, &header, sizeof(header));
  if (producer->ring.in_huge_block()) producer->request_notify();
  return &producer->ring.writer();
}

// An MLPerf event's fields are its metadata, which the rules of a submission lay down.
bool takes_scope(std::uint32_t site) {
  if (site == kRuntimeSite) return true;
  const abi::SiteKind kind = registry().sites[site].kind;
  return kind != abi::SiteKind::MllogStart && kind != abi::SiteKind::MllogEnd &&
         kind != abi::SiteKind::MllogEvent;
}

__attribute__((noinline)) abi::Writer* reserve_in_scope(Producer& producer,
                                                        abi::RecordHeader header, std::size_t size,
                                                        int level) {
  const std::size_t fields = scope_size();
  producer.may_be_in_scope = fields != 0;
  const std::size_t added = takes_scope(header.site) ? fields : 0;
  abi::Writer* writer = reserve(&producer, header, size + added, level);
  if (writer == nullptr || fields == 0) return writer;
  if (added == 0) {
    producer.ring.hide_room(size);
    return writer;
  }
  producer.unpublished.head = __atomic_load_n(&writer->head, __ATOMIC_RELAXED);
  return &producer.unpublished;
}

}  // namespace

void append_thread_name(Buffer& out) {
  const auto id = static_cast<int>(syscall(SYS_gettid));
  {
    const std::lock_guard guard(config_mutex);
    const auto known = mirror().thread_names.find({id, pthread_self()});
    if (known != mirror().thread_names.end()) return out.append(known->second);
  }
  if (id == getpid()) return out.append("MainThread");
  std::array<char, 17> own{};
  prctl(PR_GET_NAME, own.data());
  const std::string_view name = own.data();
  // A thread starts with the name of its creator: the program's, or what torch calls that.
  const bool inherited = name == std::string_view(program_invocation_short_name).substr(0, 15) ||
                         name.rfind("python", 0) == 0 || name == "pt_main_thread";
  if (!inherited) return append_utf8(out, name);
  out.append("native-");
  append_decimal(out, id);
}

void count_drop() {
  pipeline().rings.counters.count_drop();
  pipeline().wake_drain();
}

abi::Writer* reserve_record(std::size_t size, std::uint32_t site, int level) {
  const abi::RecordHeader header{static_cast<std::uint32_t>(size), site,
                                 pipeline().rings.clock.ticks()};
  Producer* producer = pipeline().rings.producers.current();
  if (producer == nullptr) producer = register_thread(level);
  if (producer != nullptr && producer->may_be_in_scope)
    return reserve_in_scope(*producer, header, size, level);
  return reserve(producer, header, size, level);
}

void notify_after_record(abi::Writer& abi_writer) {
  auto& writer = static_cast<RingWriter&>(abi_writer);
  const std::uint32_t reasons = __atomic_load_n(&writer.notify, __ATOMIC_RELAXED);
  const char* const record =
      std::exchange(writer.last_record, __atomic_load_n(&writer.head, __ATOMIC_RELAXED));
  if (reasons != kOnReturn || !is_known_to_be_quiet(writer, record))
    handle_notify(writer, reasons, record);
}

void log_text(std::uint32_t site, std::string_view text) {
  write(site, registry().sites[site].level, std::tuple(detail::Text(text.data(), text.size())));
}

void log_text(const abi::Gate* logger, int level, std::string_view text, std::string_view file,
              int line, std::string_view function) {
  Buffer escaped_file;
  Buffer escaped_function;
  write(kRuntimeSite, level,
        runtime_record(logger, level, line, as_utf8(file, escaped_file),
                       as_utf8(function, escaped_function), text));
}

bool flush_sinks() {
  const Nanoseconds deadline = monotonic_now() + (2 * kSecond);
  if (!pipeline().catch_up(deadline, 2 * kSecond)) return false;
  const bool leaves_nothing_to_python = pipeline().write_standard_lines(deadline);
  return pipeline().wait_for_sinks(deadline, 2 * kSecond) && has_lost_none_since_asked(deadline) &&
         leaves_nothing_to_python;
}

}  // namespace hybridlog::core
