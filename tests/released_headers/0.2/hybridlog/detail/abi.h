// All that a compiled extension knows of the core. Extensions outlive releases, so this file only
// ever grows: no member moves, no value changes, no function goes. A layout test pins it.
//
// Shared words are plain members under __atomic builtins, which keeps <atomic> out of users' files.
#ifndef HYBRIDLOG_DETAIL_ABI_H_
#define HYBRIDLOG_DETAIL_ABI_H_

#include <cstddef>
#include <cstdint>

#ifdef _WIN32
#define HYBRIDLOG_DETAIL_EXPORT
#else
#define HYBRIDLOG_DETAIL_EXPORT __attribute__((visibility("default")))
#endif
#define HYBRIDLOG_DETAIL_INLINE inline __attribute__((always_inline))
#ifdef __CUDACC__
#define HYBRIDLOG_DETAIL_ANYWHERE __attribute__((host, device))
#else
#define HYBRIDLOG_DETAIL_ANYWHERE
#endif
#define HYBRIDLOG_DETAIL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HYBRIDLOG_DETAIL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

namespace hybridlog::abi {

// Raised whenever the header starts to write something that older cores cannot read.
constexpr std::uint32_t kVersion = 2;

constexpr std::size_t kMessageLimit = std::size_t{1} << 20;

// The lowest level that a logger takes. Owned by the core, and valid for ever.
struct Gate {
  std::int32_t level;
};

// The one piece of a call site that lives in the extension. The core keeps no pointer to it.
struct Site {
  const Gate* gate;
  std::uint32_t id;
};

enum class SiteKind : std::uint8_t {
  Message,
  MessageTo,   // the record's first value is its logger
  MllogStart,  // for these three, the record's first value is a Pointer to its MllogTarget
  MllogEnd,
  MllogEvent,
};

// Where MLPerf events go. Owned by the core, never changed, and valid for ever.
struct MllogTarget {
  const Gate* logger;
};

struct SiteFacts {
  std::uint32_t version;
  SiteKind kind;
  std::int32_t level;
  std::int32_t line;
  const char* logger;
  const char* file;
  const char* function;  // a plain name, or a signature for the core to find the name in
  const char* format;
  std::size_t format_size;
};

// The writing end of one thread's ring.
struct Writer {
  char* head;            // where the next record goes; storing it publishes the last one
  char* limit;           // the owner may write up to here without asking
  std::uint32_t notify;  // set by the core when it wants hybridlog_notify() after a record
};

// Threads find their writer in a table keyed by the thread pointer. In a dlopen()ed library that
// is quicker than thread-local storage, and it needs no compiler flag. A thread whose slot is
// taken goes through hybridlog_reserve() each time.
struct WriterSlot {
  std::uintptr_t thread;
  Writer* writer;
};
constexpr unsigned kSlotBits = 12;

// A record is this header and then its values, unaligned.
struct RecordHeader {
  std::uint32_t size;  // header included
  std::uint32_t site;
  std::uint64_t ticks;
};

// A value is one of these bytes and then what the comment says.
enum class Tag : std::uint8_t {
  Bool = 1,    // 1 byte
  Char,        // 1 byte
  CodePoint,   // u32
  Int,         // i64
  UInt,        // u64
  Int128,      // 16 bytes
  UInt128,     // 16 bytes
  Float,       // float
  Double,      // double
  LongDouble,  // long double
  Pointer,     // u64
  String,      // u32 size, bytes
  Range,       // u32 count, values
  Key,         // u32 size, bytes; the next value is this field's
  Logger,      // the address of a Gate, as u64
  Json,        // u32 size, bytes; written by the bindings only
  Composite,   // a Shape of shapes.h, u32 count, values
};

// See device_ring.h.
namespace device {
struct Handle;
struct Runtime;
}  // namespace device

}  // namespace hybridlog::abi

extern "C" {

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
extern HYBRIDLOG_DETAIL_EXPORT hybridlog::abi::WriterSlot
    hybridlog_writers[std::size_t{1} << hybridlog::abi::kSlotBits];

// Copies the facts and fills in the site. False if the site can never log.
HYBRIDLOG_DETAIL_EXPORT bool hybridlog_register(hybridlog::abi::Site* site,
                                                const hybridlog::abi::SiteFacts* facts) noexcept;
// Makes room for a record at the writer's head and writes its header. Null if it is dropped.
HYBRIDLOG_DETAIL_EXPORT hybridlog::abi::Writer* hybridlog_reserve(std::size_t size,
                                                                  std::uint32_t site) noexcept;
HYBRIDLOG_DETAIL_EXPORT void hybridlog_notify(hybridlog::abi::Writer* writer) noexcept;

HYBRIDLOG_DETAIL_EXPORT const hybridlog::abi::Gate* hybridlog_logger(const char* name,
                                                                     std::size_t size) noexcept;
HYBRIDLOG_DETAIL_EXPORT void hybridlog_log_text(const hybridlog::abi::Gate* logger, int level,
                                                const char* text, std::size_t size,
                                                const char* file, int line,
                                                const char* function) noexcept;
HYBRIDLOG_DETAIL_EXPORT __attribute__((format(printf, 2, 3))) void hybridlog_printf(
    std::uint32_t site, const char* format, ...) noexcept;

// True at most once in `seconds` for each `last`, which starts as 0.
HYBRIDLOG_DETAIL_EXPORT bool hybridlog_period_passed(std::uint64_t* last, double seconds) noexcept;
HYBRIDLOG_DETAIL_EXPORT int hybridlog_rank() noexcept;
HYBRIDLOG_DETAIL_EXPORT bool hybridlog_flush() noexcept;
HYBRIDLOG_DETAIL_EXPORT const hybridlog::abi::MllogTarget* hybridlog_mllog_target() noexcept;

// Sets the runtime's device up if need be. If that fails, the handle is all zero.
HYBRIDLOG_DETAIL_EXPORT void hybridlog_device_handle(
    const hybridlog::abi::device::Runtime* runtime, const hybridlog::abi::Gate* logger,
    hybridlog::abi::device::Handle* handle) noexcept;
}

namespace hybridlog::abi {

static HYBRIDLOG_DETAIL_INLINE std::uintptr_t thread_pointer() noexcept {
  std::uintptr_t pointer = 0;
  // Volatile, because a fiber can wake up on another thread.
#if defined(__x86_64__)
  __asm__ __volatile__("mov{q %%fs:0, %0| %0, QWORD PTR fs:0}" : "=r"(pointer));
#elif defined(__aarch64__)
  __asm__ __volatile__("mrs %0, tpidr_el0" : "=r"(pointer));
#elif !defined(HYBRIDLOG_OPTIONAL)
#error "hybridlog's core is for x86_64 and aarch64; elsewhere, define HYBRIDLOG_OPTIONAL"
#endif
  return pointer;
}

static HYBRIDLOG_DETAIL_INLINE WriterSlot& slot_of(std::uintptr_t thread,
                                                   WriterSlot* table = hybridlog_writers) noexcept {
  // Fibonacci hashing: thread pointers lie a stack's size apart, and it spreads such steps evenly.
  return table[(thread * 0x9E3779B97F4A7C15U) >> (64 - kSlotBits)];
}

// Where this counter cannot be trusted the core leaves the table empty, and stamps records itself.
static HYBRIDLOG_DETAIL_INLINE std::uint64_t counter_ticks() noexcept {
#if defined(__x86_64__)
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  __asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high));
  return (high << 32) | low;
#else
  std::uint64_t ticks = 0;  // NOLINT(misc-const-correctness)
#ifdef __aarch64__
  __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(ticks));
#endif
  return ticks;
#endif
}

}  // namespace hybridlog::abi

#endif  // HYBRIDLOG_DETAIL_ABI_H_
