// SPDX-License-Identifier: Apache-2.0
// HYBRIDLOG_CHECK and HYBRIDLOG_FATAL. Their record goes through no ring, which might be full.
#ifndef HYBRIDLOG_DETAIL_FATAL_H_
#define HYBRIDLOG_DETAIL_FATAL_H_

#include <hybridlog/detail/call_site.h>

#include <cstdlib>

namespace hybridlog::detail {
namespace {

struct FatalCall {
  abi::SiteFacts facts;
  const char* condition;  // null if there is none
};

#ifdef HYBRIDLOG_OPTIONAL
namespace core {

// A template, so that a file which has no such call does not compile it.
template <class Facts>
void log_fatal(const Facts* facts, const char* condition, const char* values,
               std::size_t size) noexcept {
  if (const abi::CoreTable* core = find()) return core->log_fatal(facts, condition, values, size);
  const auto print = [&](std::string_view text) {
    hybridlog_print_line(facts->logger, facts->level, facts->file, facts->line, text.data(),
                         text.size());
    return facts;
  };
  const std::string_view format(facts->format, facts->format_size);
  const Facts* printed = quietly([&] {
    std::string with_scope(values, size);
    add_scopes(with_scope);
    std::string text;
    if (condition != nullptr)
      text.append("Check failed: ").append(condition).append(format.empty() ? "" : ": ");
    return print(text.append(plain::message(std::string(format), with_scope)));
  });
  if (printed == nullptr) print(format);
}

}  // namespace core
#endif

template <class... Wires>
[[noreturn]]
__attribute__((cold, noinline)) void log_and_abort(const FatalCall& call, Wires... wires) noexcept {
  char small[1024];  // NOLINT(modernize-avoid-c-arrays): the check may be that malloc() succeeded
  small[0] = 0;
  const std::size_t size = (std::size_t{0} + ... + wires.size());
  char* const values = size <= sizeof(small) ? small : static_cast<char*>(std::malloc(size));
  if ([[maybe_unused]] char* out = values) ((out = wires.put(out)), ...);
  HYBRIDLOG_DETAIL_CORE(log_fatal)(&call.facts, call.condition, values,
                                   values != nullptr ? size : 0);
  std::abort();
}

HYBRIDLOG_DETAIL_INLINE const FatalCall& ref_of(const FatalCall& call) noexcept { return call; }

template <class... Wires>
HYBRIDLOG_DETAIL_INLINE void write_record(const FatalCall& call, const Wires&... wires) noexcept {
  log_and_abort(call, wires...);
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_FATAL(condition, ...)                                      \
  do {                                                                              \
    constexpr auto kHybridlogFormat = HYBRIDLOG_DETAIL_FORMAT(__VA_ARGS__);         \
    ::hybridlog::detail::log<kHybridlogFormat.needed>(                              \
        ::hybridlog::detail::FatalCall{                                             \
            {::hybridlog::abi::kVersion, ::hybridlog::abi::SiteKind::Message,       \
             HYBRIDLOG_DETAIL_LEVEL_CRITICAL, __LINE__, HYBRIDLOG_LOGGER, __FILE__, \
             ::hybridlog::detail::name_or_signature(__func__, __PRETTY_FUNCTION__), \
             kHybridlogFormat.text, kHybridlogFormat.size},                         \
            condition},                                                             \
        __VA_ARGS__);                                                               \
    __builtin_unreachable();                                                        \
  } while (false)

#endif  // HYBRIDLOG_DETAIL_FATAL_H_
