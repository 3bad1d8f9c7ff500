// How the other headers reach a core that may not be there, or not yet. linked_core.h has the same
// names. Without a core, a call site has the id 0, and its records are printed at the call.
#ifndef HYBRIDLOG_DETAIL_OPTIONAL_CORE_H_
#define HYBRIDLOG_DETAIL_OPTIONAL_CORE_H_

#include <hybridlog/detail/core_or_stderr.h>
#include <hybridlog/detail/core_table.h>
#include <hybridlog/detail/plain_message.h>
#include <hybridlog/detail/text_stream.h>

#include <string>
#include <string_view>

namespace hybridlog::detail {

// A logger that was asked for before there was a core. It is never freed.
struct EarlyLogger {
  const abi::Gate* joined;
  EarlyLogger* next;
  std::string name;
};

// The address of a gate, or that of an EarlyLogger plus 1. It is laid out as linked_core.h's, so a
// struct that holds a Logger is the same in a file that links the core.
struct LoggerRef {
  std::uintptr_t address;
};

namespace {

// The facts of a site that has logged with no core. They are never freed.
struct EarlySite {
  abi::SiteFacts facts;
  std::string format;
};

struct Site {
  const std::int32_t* gate;
  std::uint32_t id;
  const EarlySite* early = nullptr;
};

// The id is read once for each record, since a core may come at any moment.
struct SiteRef {
  std::uint32_t id;
  const Site* site;
};

HYBRIDLOG_DETAIL_INLINE LoggerRef ref_to(const abi::Gate* gate) noexcept {
  return {reinterpret_cast<std::uintptr_t>(gate)};
}
HYBRIDLOG_DETAIL_INLINE LoggerRef ref_to(EarlyLogger* early) noexcept {
  return {reinterpret_cast<std::uintptr_t>(early) + 1};
}
// Null if it is a gate.
HYBRIDLOG_DETAIL_INLINE EarlyLogger* early_of(LoggerRef logger) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return logger.address % 2 != 0 ? reinterpret_cast<EarlyLogger*>(logger.address - 1) : nullptr;
}

constexpr const std::int32_t* kUnregistered = &HYBRIDLOG_DETAIL_LINK.level;

HYBRIDLOG_DETAIL_INLINE SiteRef ref_of(const Site& site) noexcept {
  // Acquire: pairs with the release in core::enrol(), so the link is seen filled in.
  return {__atomic_load_n(&site.id, __ATOMIC_ACQUIRE), &site};
}

// The pointer that `make` returns, or null if it runs out of memory. errno is left as it was.
template <class Make>
auto quietly(const Make& make) noexcept {
  const int saved_errno = errno;
  auto* made = or_exception_text(make, [](const std::string&) { return decltype(make()){}; });
  errno = saved_errno;
  return made;
}

namespace core {

inline const abi::CoreTable* find() noexcept {
  return static_cast<const abi::CoreTable*>(hybridlog_find_core());
}

// For a site that has an id.
HYBRIDLOG_DETAIL_INLINE const abi::CoreTable& table() noexcept {
  return *static_cast<const abi::CoreTable*>(
      __atomic_load_n(&HYBRIDLOG_DETAIL_LINK.core, __ATOMIC_RELAXED));
}
HYBRIDLOG_DETAIL_INLINE abi::WriterSlot* writers() noexcept {
  return static_cast<abi::WriterSlot*>(
      __atomic_load_n(&HYBRIDLOG_DETAIL_LINK.writers, __ATOMIC_RELAXED));
}
HYBRIDLOG_DETAIL_INLINE abi::Writer* reserve(std::size_t size, std::uint32_t site) noexcept {
  return table().reserve(size, site);
}
HYBRIDLOG_DETAIL_INLINE void notify(abi::Writer* writer) noexcept { table().notify(writer); }

inline bool enrol(Site* site, const abi::SiteFacts* facts) noexcept {
  if (const abi::CoreTable* core = find()) {
    abi::Site given{nullptr, __atomic_load_n(&site->id, __ATOMIC_RELAXED)};
    if (!core->register_site(&given, facts)) return false;
    __atomic_store_n(&site->id, given.id, __ATOMIC_RELEASE);
    __atomic_store_n(&site->gate, &given.gate->level, __ATOMIC_RELEASE);
    return true;
  }
  if (__atomic_load_n(&site->early, __ATOMIC_ACQUIRE) != nullptr) return true;
  const EarlySite* early =
      quietly([&] { return new EarlySite{*facts, {facts->format, facts->format_size}}; });
  const EarlySite* none = nullptr;
  if (!__atomic_compare_exchange_n(&site->early, &none, early, false, __ATOMIC_ACQ_REL,
                                   __ATOMIC_ACQUIRE)) {
    delete early;
    return true;
  }
  return early != nullptr;
}

inline LoggerRef logger(const char* name, std::size_t size) noexcept {
  if (const abi::CoreTable* core = find()) return ref_to(core->logger(name, size));
  static EarlyLogger* newest = nullptr;
  EarlyLogger* const first = __atomic_load_n(&newest, __ATOMIC_ACQUIRE);
  for (EarlyLogger* known = first; known != nullptr; known = known->next) {
    if (known->name == std::string_view(name, size)) return ref_to(known);
  }
  EarlyLogger* early = quietly(
      [&] { return new EarlyLogger{nullptr, first, std::string(std::string_view(name, size))}; });
  static constexpr abi::Gate kShut{INT32_MAX};
  if (early == nullptr) return ref_to(&kShut);
  while (!__atomic_compare_exchange_n(&newest, &early->next, early, true, __ATOMIC_ACQ_REL,
                                      __ATOMIC_ACQUIRE)) {
  }
  return ref_to(early);
}

// Null while there is no core.
__attribute__((cold)) inline const abi::Gate* join(EarlyLogger& early) noexcept {
  const abi::CoreTable* core = find();
  if (core == nullptr) return nullptr;
  const abi::Gate* gate = core->logger(early.name.data(), early.name.size());
  __atomic_store_n(&early.joined, gate, __ATOMIC_RELEASE);
  return gate;
}

HYBRIDLOG_DETAIL_INLINE const abi::Gate* gate_of(LoggerRef logger) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (logger.address % 2 == 0) return reinterpret_cast<const abi::Gate*>(logger.address);
  const abi::Gate* joined = __atomic_load_n(&early_of(logger)->joined, __ATOMIC_ACQUIRE);
  // Acquire: pairs with the core's last store in join().
  if (joined != nullptr || __atomic_load_n(kUnregistered, __ATOMIC_ACQUIRE) >= 0) return joined;
  return join(*early_of(logger));
}

inline void log_text(LoggerRef logger, int level, const char* text, std::size_t size,
                     const char* file, int line, const char* function) noexcept {
  if (const abi::Gate* gate = gate_of(logger)) {
    // Not table(): the logger may come from another library.
    if (const abi::CoreTable* core = find())
      core->log_text(gate, level, text, size, file, line, function);
  } else {
    hybridlog_print_line(early_of(logger)->name.c_str(), level, file, line, text, size);
  }
}

inline int rank() noexcept {
  if (const abi::CoreTable* core = find()) return core->rank();
  static const int from_launcher = [] {
    const char* text = std::getenv("RANK");  // NOLINT(concurrency-mt-unsafe)
    const long number = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
    return number > 0 && number <= INT32_MAX ? static_cast<int>(number) : 0;
  }();
  return from_launcher;
}

inline bool flush() noexcept {
  const abi::CoreTable* core = find();
  return core == nullptr || core->flush();
}

inline const abi::MllogTarget* mllog_target() noexcept {
  static constexpr abi::Gate kShut{INT32_MAX};
  static constexpr abi::MllogTarget kNowhere{&kShut};
  const abi::CoreTable* core = find();
  return core != nullptr ? core->mllog_target() : &kNowhere;
}

inline void device_handle(const abi::device::Runtime* runtime, LoggerRef logger,
                          abi::device::Handle* handle) noexcept {
  const abi::Gate* gate = gate_of(logger);
  const abi::CoreTable* core = find();
  if (gate != nullptr && core != nullptr) return core->device_handle(runtime, gate, handle);
  static bool has_said_so = false;
  if (__atomic_load_n(kUnregistered, __ATOMIC_RELAXED) > 20 ||
      __atomic_exchange_n(&has_said_so, true, __ATOMIC_RELAXED)) {
    return;
  }
  constexpr std::string_view kText = "kernels do not log, since hybridlog is not loaded";
  hybridlog_print_line("hybridlog", 20, "hybridlog", 0, kText.data(), kText.size());
}

// `values` are as in a ring, but a logger among them is an EarlyLogger.
__attribute__((cold)) inline void print(const Site& site, std::string_view values) {
  const EarlySite& early = *__atomic_load_n(&site.early, __ATOMIC_ACQUIRE);
  const char* logger = early.facts.logger;
  if (early.facts.kind == abi::SiteKind::MessageTo) {
    values.remove_prefix(1);
    const auto address = static_cast<std::uintptr_t>(take_scalar<std::uint64_t>(values));
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (address != 0) logger = reinterpret_cast<const EarlyLogger*>(address)->name.c_str();
  }
  const std::string text = plain_message(early.format, values);
  hybridlog_print_line(logger, early.facts.level, early.facts.file, early.facts.line, text.data(),
                       text.size());
}

template <class... Wires>
__attribute__((cold, noinline)) void print_record(const Site& site, Wires... wires) noexcept {
  quietly([&] {
    std::string values((std::size_t{0} + ... + wires.size()), '\0');
    [[maybe_unused]] char* out = values.data();
    ((out = wires.put(out)), ...);
    print(site, values);
    return &site;
  });
}

}  // namespace core

HYBRIDLOG_DETAIL_INLINE bool passes(const std::int32_t* gate, int level) noexcept {
  return level >= __atomic_load_n(gate, __ATOMIC_RELAXED);
}
HYBRIDLOG_DETAIL_INLINE bool passes(const abi::Gate* gate, int level) noexcept {
  return passes(&gate->level, level);
}
HYBRIDLOG_DETAIL_INLINE bool passes(LoggerRef logger, int level) noexcept {
  const abi::Gate* gate = core::gate_of(logger);
  return passes(gate != nullptr ? &gate->level : kUnregistered, level);
}

HYBRIDLOG_DETAIL_INLINE std::uint64_t address_of(LoggerRef logger, SiteRef site) noexcept {
  if (site.id == 0) return reinterpret_cast<std::uintptr_t>(early_of(logger));
  // The core may be half-way through filling the link in, with the level yet to come.
  const abi::Gate* gate = core::gate_of(logger);
  return reinterpret_cast<std::uintptr_t>(gate != nullptr ? gate : core::join(*early_of(logger)));
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_CORE(name) ::hybridlog::detail::core::name

#endif  // HYBRIDLOG_DETAIL_OPTIONAL_CORE_H_
