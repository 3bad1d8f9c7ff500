// HYBRIDLOG_TIMED.
#ifndef HYBRIDLOG_DETAIL_TIMED_SCOPE_H_
#define HYBRIDLOG_DETAIL_TIMED_SCOPE_H_

#include <hybridlog/detail/call_site.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace hybridlog::detail {
namespace {

// While the level is off, it is one null pointer and a test of that.
class TimedScope {
 public:
  TimedScope() = default;
  TimedScope(const TimedScope&) = delete;
  TimedScope& operator=(const TimedScope&) = delete;
  HYBRIDLOG_DETAIL_INLINE ~TimedScope() {
    if (HYBRIDLOG_DETAIL_UNLIKELY(begun_ != nullptr)) end(begun_);
  }

  // As is_on(), but the site's format goes on with the time taken.
  static HYBRIDLOG_DETAIL_INLINE bool is_on(Site& site, int level, const char* file, int line,
                                            const char* function, Format format) noexcept {
    const auto* gate = __atomic_load_n(&site.gate, __ATOMIC_ACQUIRE);
    if (HYBRIDLOG_DETAIL_LIKELY(!passes(gate, level))) return false;
    return gate != kUnregistered ||
           enrol(site, level, file, line, function, format.text, format.size, format.needed);
  }

  // The arguments are copied now, since temporaries will be gone by the end.
  struct Beginning {
    TimedScope* scope;
    const Site* site;
    int level;

    template <class... Wires>
    HYBRIDLOG_DETAIL_INLINE void begin(const Wires&... wires) const noexcept {
      scope->begun_ = keep(*site, level, wires...);
    }
  };

 private:
  // Its arguments follow it.
  struct Begun {
    const Site* site;
    int level;
    std::size_t length;
    std::int64_t time;
  };

  struct Arguments {
    const Begun* begun;

    std::size_t size() const noexcept { return begun->length; }
    char* put(char* out) const noexcept {
      std::memcpy(out, begun + 1, size());
      return out + size();
    }
  };

  __attribute__((cold, noinline)) static bool enrol(Site& site, int level, const char* file,
                                                    int line, const char* function,
                                                    const char* format, std::size_t size,
                                                    int needed) noexcept {
    constexpr std::size_t kRoom = 40;
    auto* whole = static_cast<char*>(__builtin_alloca(size + kRoom));
    std::memcpy(whole, format, size);
    const int index = needed == kNotLiteral ? 1 : needed;
    size += static_cast<std::size_t>(
        std::snprintf(whole + size, kRoom, " took {%d} {%d}", index, index + 1));
    return register_site(site, abi::SiteKind::Message, level, file, line, function, whole, size);
  }

  template <class... Wires>
  __attribute__((noinline)) static Begun* keep(const Site& site, int level,
                                               Wires... wires) noexcept {
    const std::size_t length = (std::size_t{0} + ... + wires.size());
    const int saved_errno = errno;
    auto* begun = static_cast<Begun*>(std::malloc(sizeof(Begun) + length));
    errno = saved_errno;
    if (begun == nullptr) {  // the format's error then says that the time is missing
      write_record(ref_of(site), wires...);
      return nullptr;
    }
    [[maybe_unused]] auto* out = reinterpret_cast<char*>(begun + 1);
    ((out = wires.put(out)), ...);
    *begun = {&site, level, length, monotonic_nanoseconds()};
    return begun;
  }

  // A template, so that a file which times nothing does not compile it.
  template <class Double = double>
  __attribute__((noinline)) static void end(Begun* begun) noexcept {
    const std::int64_t taken = monotonic_nanoseconds() - begun->time;
    // To three digits, in the unit that leaves them at or above 1.
    std::int64_t step = 1;
    while (step < 1'000'000'000 && taken >= 1000 * step) step *= 10;
    const std::int64_t rounded = (taken + (step / 2)) / step * step;
    const int thousands =
        rounded >= 1'000'000 ? (rounded >= 1'000'000'000 ? 3 : 2) : (rounded >= 1000 ? 1 : 0);
    const char* const names[] = {"ns", "\xC2\xB5s", "ms", "s"};  // NOLINT(modernize-avoid-c-arrays)
    const Double sizes[] = {1, 1e3, 1e6, 1e9};                   // NOLINT(modernize-avoid-c-arrays)
    using Number = Scalar<Tag::Double, Double>;
    if (passes(__atomic_load_n(&begun->site->gate, __ATOMIC_ACQUIRE), begun->level)) {
      write_record(ref_of(*begun->site), Arguments{begun},
                   Number{static_cast<Double>(rounded) / sizes[thousands]},
                   Text(names[thousands], std::strlen(names[thousands])),
                   Keyed<Number>{{"seconds", 7}, {static_cast<Double>(taken) / 1e9}});
    }
    const int saved_errno = errno;
    std::free(begun);
    errno = saved_errno;
  }

  Begun* begun_ = nullptr;
};

HYBRIDLOG_DETAIL_INLINE TimedScope::Beginning ref_of(TimedScope::Beginning to) noexcept {
  return to;
}

template <class... Wires>
HYBRIDLOG_DETAIL_INLINE void write_record(TimedScope::Beginning to,
                                          const Wires&... wires) noexcept {
  to.begin(wires...);
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_JOIN(one, other) one##other
#define HYBRIDLOG_DETAIL_SCOPE_NAME(number) HYBRIDLOG_DETAIL_JOIN(hybridlog_timed_, number)

#define HYBRIDLOG_DETAIL_TIMED(scope, level, ...)                                              \
  ::hybridlog::detail::TimedScope scope;                                                       \
  do {                                                                                         \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(level)) {                                          \
      struct HybridlogCall;                                                                    \
      constexpr auto kHybridlogFormat = HYBRIDLOG_DETAIL_FORMAT(__VA_ARGS__);                  \
      if (::hybridlog::detail::TimedScope::is_on(                                              \
              HYBRIDLOG_DETAIL_SITE, level, __FILE__, __LINE__,                                \
              ::hybridlog::detail::name_or_signature(__func__, __PRETTY_FUNCTION__),           \
              kHybridlogFormat)) {                                                             \
        ::hybridlog::detail::log<kHybridlogFormat.needed>(                                     \
            ::hybridlog::detail::TimedScope::Beginning{&scope, &HYBRIDLOG_DETAIL_SITE, level}, \
            __VA_ARGS__);                                                                      \
      }                                                                                        \
    }                                                                                          \
  } while (false)

#endif  // HYBRIDLOG_DETAIL_TIMED_SCOPE_H_
