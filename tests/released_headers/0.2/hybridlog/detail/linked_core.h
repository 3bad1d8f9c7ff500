// How the other headers reach a core that is linked. optional_core.h has the same names.
#ifndef HYBRIDLOG_DETAIL_LINKED_CORE_H_
#define HYBRIDLOG_DETAIL_LINKED_CORE_H_

#include <hybridlog/detail/abi.h>

namespace hybridlog::detail {

using LoggerRef = const abi::Gate*;

namespace {

using Site = abi::Site;
// What a record that is being written knows of its site.
using SiteRef = std::uint32_t;

// Open to every level, so that a disabled call needs no test for whether its site is registered.
constexpr abi::Gate kOpenGate{INT32_MIN};
constexpr const abi::Gate* kUnregistered = &kOpenGate;

HYBRIDLOG_DETAIL_INLINE bool passes(const abi::Gate* gate, int level) noexcept {
  return level >= __atomic_load_n(&gate->level, __ATOMIC_RELAXED);
}

HYBRIDLOG_DETAIL_INLINE SiteRef ref_of(const Site& site) noexcept { return site.id; }
HYBRIDLOG_DETAIL_INLINE std::uint64_t address_of(LoggerRef logger, SiteRef /*site*/) noexcept {
  return reinterpret_cast<std::uintptr_t>(logger);
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_CORE(name) ::hybridlog_##name

#endif  // HYBRIDLOG_DETAIL_LINKED_CORE_H_
