// SPDX-License-Identifier: Apache-2.0
// How the other headers reach a core that may not be there, or not yet. linked_core.h has the same
// names. Without a core, a call site has the id 0, and its records are printed at the call.
#ifndef HYBRIDLOG_DETAIL_OPTIONAL_CORE_H_
#define HYBRIDLOG_DETAIL_OPTIONAL_CORE_H_

#include <hybridlog/detail/abi/core_table.h>
#include <hybridlog/detail/core_or_stderr.h>
#include <hybridlog/detail/launchers.h>
#include <hybridlog/detail/plain_message.h>
#include <hybridlog/detail/text_stream.h>
#include <hybridlog/detail/wire.h>

#include <string>
#include <string_view>
#include <utility>

namespace hybridlog::detail {

// The scopes that began with no core. One for all of a library's files.
template <int Version>
struct HYBRIDLOG_DETAIL_HIDDEN EarlyScopesOf {
  static inline thread_local void* list = nullptr;  // a ScopeList
  // plain::copy_scope(), once a scope has begun. So only a file with scopes compiles that.
  static inline std::size_t (*copy)(char*, std::size_t, std::size_t) noexcept = nullptr;
};
using EarlyScopes = EarlyScopesOf<abi::kVersion>;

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
  // Acquire: pairs with the release in core::register_site(), so the link is seen filled in.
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

// False if the call is not to log.
inline bool register_site(Site* site, const abi::SiteFacts* facts) noexcept {
  if (const abi::CoreTable* core = find()) {
    abi::Site given{nullptr, __atomic_load_n(&site->id, __ATOMIC_RELAXED)};
    if (!core->register_site(&given, facts)) return false;
    __atomic_store_n(&site->id, given.id, __ATOMIC_RELEASE);
    __atomic_store_n(&site->gate, &given.gate->level, __ATOMIC_RELEASE);
    return true;
  }
  // The other kinds learn their logger at each call.
  if (facts->kind == abi::SiteKind::Message &&
      hybridlog_is_off_by_name(facts->logger, facts->level) != 0) {
    return false;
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

HYBRIDLOG_DETAIL_COLD bool prints(const EarlyLogger& early, int level) noexcept {
  return hybridlog_is_off_by_name(early.name.c_str(), level) == 0;
}

// Appends the fields of this thread's scopes to a record's values. False if there are none.
HYBRIDLOG_DETAIL_COLD bool add_scopes(std::string& values) {
  const auto add = __atomic_load_n(&EarlyScopes::copy, __ATOMIC_RELAXED);
  if (add == nullptr) return false;
  const std::size_t size = values.size();
  values.resize(add(values.data(), size, size));
  values.resize(add(values.data(), size, values.size()));
  return values.size() != size;
}

HYBRIDLOG_DETAIL_COLD void print_text(const EarlyLogger& early, int level, std::string_view text,
                                      const char* file, int line) noexcept {
  if (hybridlog_is_captured(early.name.c_str(), level, file, line, nullptr, text.data(),
                            text.size()) != 0)
    return;
  std::string with_fields;
  quietly([&] {
    if (__atomic_load_n(&EarlyScopes::copy, __ATOMIC_RELAXED) == nullptr) return &early;
    std::string values;
    append_wire(values, Text(text.data(), text.size()));
    if (add_scopes(values)) text = with_fields = plain::message("{}", values);
    return &early;
  });
  hybridlog_print_line(early.name.c_str(), level, file, line, text.data(), text.size());
}

inline void log_text(LoggerRef logger, int level, const char* text, std::size_t size,
                     const char* file, int line, const char* function) noexcept {
  if (const abi::Gate* gate = gate_of(logger)) {
    // Not table(): the logger may come from another library.
    if (const abi::CoreTable* core = find())
      core->log_text(gate, level, text, size, file, line, function);
  } else {
    print_text(*early_of(logger), level, {text, size}, file, line);
  }
}

// A template, so that a file which never asks does not compile the launchers' rules.
template <class Name = const char*>
int rank() noexcept {
  if (const abi::CoreTable* core = find()) return core->rank();
  static const int from_launcher = [] {
    const int saved_errno = errno;
    const int found = PlaceReader<void (*)(Name)>([](Name) {}).read().rank;
    errno = saved_errno;
    return found != kUnset ? found : 0;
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
      hybridlog_is_off_by_name("hybridlog", 20) != 0 ||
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
    const auto address = static_cast<std::uintptr_t>(plain::take(values).as<std::uint64_t>());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (address != 0) logger = reinterpret_cast<const EarlyLogger*>(address)->name.c_str();
  }
  if (hybridlog_is_captured(logger, early.facts.level, early.facts.file, early.facts.line,
                            early.format.c_str(), values.data(), values.size()) != 0)
    return;
  const std::string text = plain::message(early.format, values);
  hybridlog_print_line(logger, early.facts.level, early.facts.file, early.facts.line, text.data(),
                       text.size());
}

// These two are apart from print_record(), so that their handling of exceptions is compiled once,
// and not for each signature. Null if there is no memory.
HYBRIDLOG_DETAIL_COLD char* make_room(std::string& values, std::size_t size) noexcept {
  return quietly([&] { return values.append(size, '\0').data(); });
}

HYBRIDLOG_DETAIL_COLD void print_with_scopes(const Site& site, std::string&& values) noexcept {
  quietly([&] {
    std::string all = std::move(values);  // freed before errno is put back
    add_scopes(all);
    print(site, all);
    return &site;
  });
}

template <class... Wires>
__attribute__((cold, noinline)) void print_record(const Site& site, Wires... wires) noexcept {
  std::string values;
  if ([[maybe_unused]] char* out = make_room(values, (std::size_t{0} + ... + wires.size()))) {
    ((out = wires.put(out)), ...);
    print_with_scopes(site, std::move(values));
  }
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
  if (gate != nullptr) return passes(gate, level);
  return passes(kUnregistered, level) && core::prints(*early_of(logger), level);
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
