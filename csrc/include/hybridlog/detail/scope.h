// SPDX-License-Identifier: Apache-2.0
// HYBRIDLOG_SCOPE and current_scope(). A log call knows nothing of them: the core adds the fields.
#ifndef HYBRIDLOG_DETAIL_SCOPE_H_
#define HYBRIDLOG_DETAIL_SCOPE_H_

#include <hybridlog/detail/call_site.h>
#ifdef HYBRIDLOG_OPTIONAL
#include <hybridlog/detail/optional_scopes.h>
#endif

#include <cerrno>
#include <cstdlib>

namespace hybridlog {
namespace detail {
struct ScopeAccess;
}

// What current_scope() returns. It never changes, is cheap to copy, and any thread may use it.
class Scope {
 public:
  // No fields.
  Scope() noexcept = default;
  HYBRIDLOG_DETAIL_INLINE Scope(const Scope& other) noexcept : shared_(other.shared_) {
    if (shared_ != nullptr) __atomic_fetch_add(&shared_->owners, 1, __ATOMIC_RELAXED);
  }
  HYBRIDLOG_DETAIL_INLINE Scope& operator=(Scope other) noexcept {
    Shared* const before = shared_;
    shared_ = other.shared_;
    other.shared_ = before;
    return *this;
  }
  HYBRIDLOG_DETAIL_INLINE ~Scope() {
    // Acquire and release: every owner's last use comes before the free().
    if (shared_ != nullptr && __atomic_sub_fetch(&shared_->owners, 1, __ATOMIC_ACQ_REL) == 0)
      std::free(shared_);
  }

 private:
  friend struct detail::ScopeAccess;

  // The encoded fields follow it.
  struct Shared {
    std::size_t owners;
    std::size_t size;
  };
  Shared* shared_ = nullptr;
};

namespace detail {

// Also a Scope's wire.
struct ScopeAccess {
  using Shared = Scope::Shared;
  const Scope& scope;

  HYBRIDLOG_DETAIL_INLINE static Shared*& shared_of(Scope& scope) noexcept { return scope.shared_; }
  HYBRIDLOG_DETAIL_INLINE std::size_t size() const noexcept {
    return scope.shared_ != nullptr ? scope.shared_->size : 0;
  }
  HYBRIDLOG_DETAIL_INLINE char* put(char* out) const noexcept {
    if (scope.shared_ != nullptr) std::memcpy(out, scope.shared_ + 1, size());
    return out + size();
  }
};

namespace {

class ScopeGuard {
 public:
  // All values become wires before the scope begins, since their operator<< may log.
  template <class... Parts>
  HYBRIDLOG_DETAIL_INLINE explicit ScopeGuard(const Parts&... parts) {
    enter(wire_of(parts)...);
  }
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  HYBRIDLOG_DETAIL_INLINE ~ScopeGuard() {
    if (fields() != nullptr) HYBRIDLOG_DETAIL_CORE(leave_scope)(open_);
  }

 private:
  template <class Part>
  HYBRIDLOG_DETAIL_INLINE static auto wire_of(const Part& part) {
    if constexpr (IsField<Part>::value) {
      return to_wire(part);
    } else {
      static_assert(std::is_same_v<Part, Scope>,
                    "HYBRIDLOG_SCOPE takes hybridlog::field(key, value), and what "
                    "hybridlog::current_scope() returns");
      return ScopeAccess{part};
    }
  }

  template <class... Wires>
  HYBRIDLOG_DETAIL_INLINE void enter(const Wires&... wires) noexcept {
    const std::size_t size = (std::size_t{0} + ... + wires.size());
    if (size != 0) open_ = HYBRIDLOG_DETAIL_CORE(enter_scope)(size);
    if (char* out = fields()) ((out = wires.put(out)), ...);
  }

#ifdef HYBRIDLOG_OPTIONAL
  HYBRIDLOG_DETAIL_INLINE char* fields() const noexcept { return open_.fields; }
  OpenScope open_{};
#else
  HYBRIDLOG_DETAIL_INLINE char* fields() const noexcept { return open_; }
  char* open_ = nullptr;
#endif
};

}  // namespace
}  // namespace detail

// The fields of this thread's open scopes, for HYBRIDLOG_SCOPE on another thread or at a later
// time.
[[maybe_unused]] static inline Scope current_scope() noexcept {
  using Shared = detail::ScopeAccess::Shared;
  Scope scope;
  const std::size_t room = HYBRIDLOG_DETAIL_CORE(copy_scope)(nullptr, 0);
  if (room == 0) return scope;
  const int saved_errno = errno;
  if (auto* shared = static_cast<Shared*>(std::malloc(sizeof(Shared) + room))) {
    *shared = {1, HYBRIDLOG_DETAIL_CORE(copy_scope)(reinterpret_cast<char*>(shared + 1), room)};
    detail::ScopeAccess::shared_of(scope) = shared;
  }
  errno = saved_errno;
  return scope;
}

}  // namespace hybridlog

#define HYBRIDLOG_DETAIL_SCOPE(name, ...) \
  const ::hybridlog::detail::ScopeGuard name { __VA_ARGS__ }

#endif  // HYBRIDLOG_DETAIL_SCOPE_H_
