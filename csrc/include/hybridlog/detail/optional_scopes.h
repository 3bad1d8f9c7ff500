// SPDX-License-Identifier: Apache-2.0
// HYBRIDLOG_SCOPE with a core that may not be there. Without one, each library has its own scopes.
#ifndef HYBRIDLOG_DETAIL_OPTIONAL_SCOPES_H_
#define HYBRIDLOG_DETAIL_OPTIONAL_SCOPES_H_

#include <hybridlog/detail/optional_core.h>
#include <hybridlog/detail/scope_list.h>

namespace hybridlog::detail {
namespace {

struct OpenScope {
  char* fields;
  const abi::CoreTable* core;  // null if there was none as the scope began
};

namespace plain {

inline bool take_field(std::string_view& values, std::string_view& key, std::string_view& field) {
  while (!values.empty()) {
    const char* const start = values.data();
    const Value first = take(values);
    if (first.tag != Tag::Key) continue;
    take(values);
    key = first.bytes;
    field = {start, static_cast<std::size_t>(values.data() - start)};
    return true;
  }
  return false;
}

HYBRIDLOG_DETAIL_COLD std::size_t copy_scope(char* values, std::size_t size,
                                             std::size_t room) noexcept {
  ScopeList scopes(EarlyScopes::list);
  const std::size_t needed = size + scopes.prune();
  EarlyScopes::list = scopes.stored();
  return needed <= room ? scopes.append_fields<take_field>(values, size) : needed;
}

}  // namespace plain

namespace core {

inline OpenScope enter_scope(std::size_t size) noexcept {
  if (const abi::CoreTable* core = find()) return {core->enter_scope(size), core};
  if (__atomic_load_n(&EarlyScopes::copy, __ATOMIC_RELAXED) == nullptr)
    __atomic_store_n(&EarlyScopes::copy, &plain::copy_scope, __ATOMIC_RELAXED);
  const int saved_errno = errno;
  ScopeList scopes(EarlyScopes::list);
  char* const fields = scopes.enter(size);
  EarlyScopes::list = scopes.stored();
  errno = saved_errno;
  return {fields, nullptr};
}

inline void leave_scope(OpenScope scope) noexcept {
  if (scope.core != nullptr) return scope.core->leave_scope(scope.fields);
  const int saved_errno = errno;
  ScopeList scopes(EarlyScopes::list);
  scopes.leave(scope.fields);
  EarlyScopes::list = scopes.stored();
  errno = saved_errno;
}

inline std::size_t copy_scope(char* fields, std::size_t room) noexcept {
  const abi::CoreTable* core = find();
  return core != nullptr ? core->copy_scope(fields, room) : plain::copy_scope(fields, 0, room);
}

}  // namespace core
}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_OPTIONAL_SCOPES_H_
