// SPDX-License-Identifier: Apache-2.0
// HYBRIDLOG_AT. The call has a site for each level at which it has logged, so its records are like
// any others. Templates, so that a file which has no such call does not compile them.
#ifndef HYBRIDLOG_DETAIL_RUN_TIME_LEVEL_H_
#define HYBRIDLOG_DETAIL_RUN_TIME_LEVEL_H_

#include <hybridlog/detail/call_site.h>

#include <cerrno>
#include <new>

namespace hybridlog {
enum class Level : int;  // NOLINT(performance-enum-size)
}

namespace hybridlog::detail {
namespace {

HYBRIDLOG_DETAIL_INLINE int number_of(Level level) noexcept { return static_cast<int>(level); }
HYBRIDLOG_DETAIL_INLINE int number_of(int level) noexcept { return level; }

// A tree that branches on the level's bits, and only grows. Like what the core keeps of a site, it
// is never freed.
struct SiteAtLevel {
  Site site;
  int level;
  SiteAtLevel* below[2];  // NOLINT(modernize-avoid-c-arrays)
};

template <class Key>
SiteAtLevel* sites_of = nullptr;

// Null if there is no memory.
template <class Node>
Node* find_or_add(Node** place, int level) noexcept {
  for (auto bits = static_cast<unsigned>(level);; bits /= 2) {
    // Acquire: pairs with the exchange below, so a node is seen whole.
    Node* node = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    if (node == nullptr) {
      const int saved_errno = errno;
      auto* added = new (std::nothrow) Node{{kUnregistered, 0}, level, {}};
      const bool is_settled =
          added == nullptr || __atomic_compare_exchange_n(place, &node, added, false,
                                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
      if (!is_settled) delete added;
      errno = saved_errno;
      if (is_settled) return added;
    }
    if (node->level == level) return node;
    place = &node->below[bits % 2];
  }
}

// Null if the level is off. `shared` gets the gate, which is the same for all the levels.
template <class Node>
__attribute__((noinline)) const Site* site_at(int level, Site& shared, Node** sites,
                                              const char* logger, const char* file, int line,
                                              const char* function, Format format) noexcept {
  Node* const node = find_or_add(sites, level);
  if (node == nullptr) {  // better the format alone than nothing
    const LoggerRef to = HYBRIDLOG_DETAIL_CORE(logger)(logger, std::strlen(logger));
    if (passes(to, level))
      HYBRIDLOG_DETAIL_CORE(log_text)(to, level, format.text, format.size, file, line, function);
    return nullptr;
  }
  const bool logs = is_on(node->site, abi::SiteKind::Message, level, logger, file, line, function,
                          format.text, format.size);
  const auto* gate = __atomic_load_n(&node->site.gate, __ATOMIC_ACQUIRE);
  if (gate != __atomic_load_n(&shared.gate, __ATOMIC_RELAXED))
    __atomic_store_n(&shared.gate, gate, __ATOMIC_RELEASE);
  return logs ? &node->site : nullptr;
}

HYBRIDLOG_DETAIL_INLINE bool may_log(const Site& shared, int level) noexcept {
  // Acquire: pairs with the release in site_at(), so the gate is seen whole.
  return HYBRIDLOG_DETAIL_UNLIKELY(passes(__atomic_load_n(&shared.gate, __ATOMIC_ACQUIRE), level));
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_LOG_AT(level, ...)                                                       \
  do {                                                                                            \
    struct HybridlogCall;                                                                         \
    constexpr auto kHybridlogFormat = HYBRIDLOG_DETAIL_FORMAT(__VA_ARGS__);                       \
    const int hybridlog_at = ::hybridlog::detail::number_of(level);                               \
    if (HYBRIDLOG_DETAIL_COMPILED(hybridlog_at) &&                                                \
        ::hybridlog::detail::may_log(HYBRIDLOG_DETAIL_SITE, hybridlog_at)) {                      \
      if (const auto* hybridlog_to = ::hybridlog::detail::site_at(                                \
              hybridlog_at, HYBRIDLOG_DETAIL_SITE, &::hybridlog::detail::sites_of<HybridlogCall>, \
              HYBRIDLOG_LOGGER, __FILE__, __LINE__,                                               \
              ::hybridlog::detail::name_or_signature(__func__, __PRETTY_FUNCTION__),              \
              kHybridlogFormat)) {                                                                \
        ::hybridlog::detail::log<kHybridlogFormat.needed>(*hybridlog_to, __VA_ARGS__);            \
      }                                                                                           \
    }                                                                                             \
  } while (false)

#endif  // HYBRIDLOG_DETAIL_RUN_TIME_LEVEL_H_
