// What runs at a log call: the level check, and the write into the thread's ring.
#ifndef HYBRIDLOG_DETAIL_CALL_SITE_H_
#define HYBRIDLOG_DETAIL_CALL_SITE_H_

#include <hybridlog/detail/abi.h>
#include <hybridlog/detail/arguments.h>
#include <hybridlog/detail/clock.h>
#include <hybridlog/detail/placeholders.h>
#ifdef HYBRIDLOG_OPTIONAL
#include <hybridlog/detail/optional_core.h>
#else
#include <hybridlog/detail/linked_core.h>
#endif

#define HYBRIDLOG_DETAIL_QUOTE(name) #name
#define HYBRIDLOG_DETAIL_QUOTE_VALUE(name) HYBRIDLOG_DETAIL_QUOTE(name)

#if defined(HYBRIDLOG_LOGGER)
#define HYBRIDLOG_DETAIL_LOGGER HYBRIDLOG_LOGGER
#elif defined(HYBRIDLOG_EXTENSION_NAME)
#define HYBRIDLOG_DETAIL_LOGGER HYBRIDLOG_EXTENSION_NAME
#elif defined(TORCH_EXTENSION_NAME)
#define HYBRIDLOG_DETAIL_LOGGER HYBRIDLOG_DETAIL_QUOTE_VALUE(TORCH_EXTENSION_NAME)
#else
#define HYBRIDLOG_DETAIL_LOGGER "native"
#endif

namespace hybridlog::detail {
namespace {

// Keyed by a type local to each call. A static in the caller would do, but inside a template that
// is a GNU unique symbol, which two extensions would share and which makes dlclose() do nothing.
template <class Key>
Site site_of{kUnregistered, 0};
template <class Key>
std::uint64_t rate_state_of = 0;

// Inside a lambda __func__ is "operator()", and only the signature names the function around it.
HYBRIDLOG_DETAIL_INLINE const char* name_or_signature(const char* name, const char* signature) {
  return __builtin_strcmp(name, "operator()") == 0 ? signature : name;
}

__attribute__((cold, noinline, unused)) bool register_site(Site& site, abi::SiteKind kind,
                                                           int level, const char* file, int line,
                                                           const char* function, const char* format,
                                                           std::size_t format_size) noexcept {
  const abi::SiteFacts facts{abi::kVersion, kind,     level,  line,       HYBRIDLOG_DETAIL_LOGGER,
                             file,          function, format, format_size};
#ifdef HYBRIDLOG_OPTIONAL
  if (!core::enrol(&site, &facts)) return false;
#else
  if (!hybridlog_register(&site, &facts)) return false;
#endif
  return passes(__atomic_load_n(&site.gate, __ATOMIC_ACQUIRE), level);
}

HYBRIDLOG_DETAIL_INLINE bool is_on(Site& site, abi::SiteKind kind, int level, const char* file,
                                   int line, const char* function, const char* format,
                                   std::size_t format_size) noexcept {
  // Acquire: pairs with the release in hybridlog_register(), which stores the id first.
  const auto* gate = __atomic_load_n(&site.gate, __ATOMIC_ACQUIRE);
  // Laid out for the level being off: one that is on takes far longer than a jump.
  if (HYBRIDLOG_DETAIL_LIKELY(!passes(gate, level))) return false;
  return HYBRIDLOG_DETAIL_LIKELY(gate != kUnregistered) ||
         register_site(site, kind, level, file, line, function, format, format_size);
}

// The consumer read these bytes last, so a plain prefetch would leave them shared with its core.
HYBRIDLOG_DETAIL_INLINE void prefetch_to_write(const char* bytes) noexcept {
#if defined(__x86_64__)
  __asm__ __volatile__("prefetchw {(%0)|[%0]}" : : "r"(bytes));  // the builtin needs a flag for it
#else
  __builtin_prefetch(bytes, 1);
#endif
}

// The memory orders are argued in the core's ring.h.
template <class... Wires>
__attribute__((noinline)) void write_record(SiteRef from, Wires... wires) noexcept {
#ifdef HYBRIDLOG_OPTIONAL
  const std::uint32_t site = from.id;
  if (!HYBRIDLOG_DETAIL_MAY_HAVE_CORE || HYBRIDLOG_DETAIL_UNLIKELY(site == 0))
    return core::print_record(*from.site, wires...);
  abi::WriterSlot* const writers = core::writers();
#else
  const std::uint32_t site = from;
  abi::WriterSlot* const writers = hybridlog_writers;
#endif
  const std::size_t size = (sizeof(abi::RecordHeader) + ... + wires.size());
  const std::uintptr_t thread = abi::thread_pointer();
  const abi::WriterSlot& slot = abi::slot_of(thread, writers);
  abi::Writer* writer = nullptr;
  char* out = nullptr;
  if (HYBRIDLOG_DETAIL_LIKELY(__atomic_load_n(&slot.thread, __ATOMIC_RELAXED) == thread &&
                              (writer = slot.writer,
                               out = __atomic_load_n(&writer->head, __ATOMIC_RELAXED),
                               size <= static_cast<std::size_t>(writer->limit - out)))) {
    const abi::RecordHeader header{static_cast<std::uint32_t>(size), site, abi::counter_ticks()};
    std::memcpy(out, &header, sizeof(header));
  } else {
    writer = HYBRIDLOG_DETAIL_CORE(reserve)(size, site);
    if (writer == nullptr) return;
    out = __atomic_load_n(&writer->head, __ATOMIC_RELAXED);
  }
  out += sizeof(abi::RecordHeader);
  ((out = wires.put(out)), ...);
  // Release: pairs with the reader's acquire in Ring::peek(), so it never sees half a record.
  __atomic_store_n(&writer->head, out, __ATOMIC_RELEASE);
  prefetch_to_write(out + 1024);
  // Holds only the compiler to this order; the core's membarrier holds the processor to it.
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (HYBRIDLOG_DETAIL_UNLIKELY(__atomic_load_n(&writer->notify, __ATOMIC_RELAXED) != 0)) {
    HYBRIDLOG_DETAIL_CORE(notify)(writer);
  }
}

struct ToLogger {
  const Site& site;
  LoggerRef logger;
};

HYBRIDLOG_DETAIL_INLINE ToLogger ref_of(ToLogger to) noexcept { return to; }

template <class... Wires>
HYBRIDLOG_DETAIL_INLINE void write_record(ToLogger to, const Wires&... wires) noexcept {
  const SiteRef from = ref_of(to.site);
  write_record(from, Scalar<Tag::Logger, std::uint64_t>{address_of(to.logger, from)}, wires...);
}

// A call whose format is a literal; hybridlog.h has the other kind. `to` is a Site, or something
// else with a ref_of() and a write_record(). All arguments become wires before any space is taken,
// since their operator<< may log.
template <int Needed, class To, class... Args>
HYBRIDLOG_DETAIL_INLINE std::enable_if_t<Needed != kNotLiteral> log(const To& to,
                                                                    const char* /*format*/,
                                                                    const Args&... args) {
  static_assert(Needed != kMalformed,
                "malformed format string: write {{ and }} for braces, and {} or {0} for arguments");
  static_assert(Needed == kMalformed || Needed == (0 + ... + (IsField<Args>::value ? 0 : 1)),
                "the number of arguments differs from the number of {} in the format string");
  write_record(ref_of(to), to_wire(args)...);
}

HYBRIDLOG_DETAIL_INLINE bool is_first(std::uint64_t& calls) noexcept {
  return __atomic_load_n(&calls, __ATOMIC_RELAXED) == 0 &&
         __atomic_exchange_n(&calls, 1, __ATOMIC_RELAXED) == 0;
}

template <class Integer>
HYBRIDLOG_DETAIL_INLINE bool is_nth(std::uint64_t& calls, Integer n) noexcept {
  const std::uint64_t call = __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
  return n <= 1 || call % static_cast<std::uint64_t>(n) == 0;
}

}  // namespace
}  // namespace hybridlog::detail

#ifdef HYBRIDLOG_MIN_LEVEL
#define HYBRIDLOG_DETAIL_COMPILED(level) ((level) >= (HYBRIDLOG_MIN_LEVEL))
#else
#define HYBRIDLOG_DETAIL_COMPILED(level) true
#endif

#define HYBRIDLOG_DETAIL_LEVEL_TRACE 5
#define HYBRIDLOG_DETAIL_LEVEL_DEBUG 10
#define HYBRIDLOG_DETAIL_LEVEL_INFO 20
#define HYBRIDLOG_DETAIL_LEVEL_WARNING 30
#define HYBRIDLOG_DETAIL_LEVEL_ERROR 40
#define HYBRIDLOG_DETAIL_LEVEL_CRITICAL 50

#define HYBRIDLOG_DETAIL_SITE ::hybridlog::detail::site_of<HybridlogCall>
#define HYBRIDLOG_DETAIL_RATE ::hybridlog::detail::rate_state_of<HybridlogCall>

// `format` is a Format.
#define HYBRIDLOG_DETAIL_IS_ON(site, kind, level, format)                                   \
  ::hybridlog::detail::is_on(                                                               \
      site, ::hybridlog::abi::SiteKind::kind, level, __FILE__, __LINE__,                    \
      ::hybridlog::detail::name_or_signature(__func__, __PRETTY_FUNCTION__), (format).text, \
      (format).size)

// `condition` is evaluated only if the level is on.
#define HYBRIDLOG_DETAIL_LOG_IF(level, condition, ...)                                         \
  do {                                                                                         \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(level)) {                                          \
      struct HybridlogCall;                                                                    \
      constexpr auto kHybridlogFormat = HYBRIDLOG_DETAIL_FORMAT(__VA_ARGS__);                  \
      if (HYBRIDLOG_DETAIL_IS_ON(HYBRIDLOG_DETAIL_SITE, Message, level, kHybridlogFormat) &&   \
          (condition)) {                                                                       \
        ::hybridlog::detail::log<kHybridlogFormat.needed>(HYBRIDLOG_DETAIL_SITE, __VA_ARGS__); \
      }                                                                                        \
    }                                                                                          \
  } while (false)

#define HYBRIDLOG_DETAIL_LOG_TO(logger, level, ...)                                            \
  do {                                                                                         \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(level)) {                                          \
      struct HybridlogCall;                                                                    \
      constexpr auto kHybridlogFormat = HYBRIDLOG_DETAIL_FORMAT(__VA_ARGS__);                  \
      const ::hybridlog::detail::LoggerRef hybridlog_to =                                      \
          ::hybridlog::detail::ref_of_logger(logger);                                          \
      if (HYBRIDLOG_DETAIL_UNLIKELY(::hybridlog::detail::passes(hybridlog_to, level)) &&       \
          HYBRIDLOG_DETAIL_IS_ON(HYBRIDLOG_DETAIL_SITE, MessageTo, level, kHybridlogFormat)) { \
        ::hybridlog::detail::log<kHybridlogFormat.needed>(                                     \
            ::hybridlog::detail::ToLogger{HYBRIDLOG_DETAIL_SITE, hybridlog_to}, __VA_ARGS__);  \
      }                                                                                        \
    }                                                                                          \
  } while (false)

#endif  // HYBRIDLOG_DETAIL_CALL_SITE_H_
