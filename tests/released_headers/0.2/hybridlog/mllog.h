// MLPerf events from C++, in the same log and the same format as Python's hybridlog.mllog.
//
//   HYBRIDLOG_MLLOG_START("eval_start", hybridlog::field("epoch_num", epoch));
//   HYBRIDLOG_MLLOG_EVENT("eval_accuracy", accuracy, hybridlog::field("epoch_num", epoch));
//   HYBRIDLOG_MLLOG_END("eval_stop", hybridlog::field("epoch_num", epoch));
//
// Each macro takes a key, which need not be a literal; then a value, which may be left out; then
// fields, which become the metadata. They log at INFO with the settings of Python's shared
// MLLogger, so the program imports hybridlog.mllog first.
#ifndef HYBRIDLOG_MLLOG_H_
#define HYBRIDLOG_MLLOG_H_

#include <hybridlog/hybridlog.h>

#include <string_view>
#include <type_traits>

namespace hybridlog::detail {
namespace {

template <class First = void, class... Rest>
constexpr bool only_first_may_be_value() {
  return (IsField<Rest>::value && ...);
}

// The record's values are the target, the key, the value if there is one, and the fields.
template <class Key, class... Args>
HYBRIDLOG_DETAIL_INLINE void log_mlperf(const Site& site, const abi::MllogTarget* target,
                                        const Key& key, const Args&... args) {
  static_assert(std::is_convertible_v<const Key&, std::string_view>,
                "the key of an MLPerf event is a string");
  static_assert(only_first_may_be_value<Args...>(),
                "an MLPerf event has one value; pass metadata after it, as hybridlog::field()");
  write_record(ref_of(site), to_wire(target), to_wire(key), to_wire(args)...);
}

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_MLLOG(kind, ...)                                                       \
  do {                                                                                          \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(HYBRIDLOG_DETAIL_LEVEL_INFO)) {                     \
      struct HybridlogCall;                                                                     \
      const ::hybridlog::abi::MllogTarget* const hybridlog_target =                             \
          HYBRIDLOG_DETAIL_CORE(mllog_target)();                                                \
      if (::hybridlog::detail::passes(hybridlog_target->logger, HYBRIDLOG_DETAIL_LEVEL_INFO) && \
          HYBRIDLOG_DETAIL_IS_ON(HYBRIDLOG_DETAIL_SITE, kind, HYBRIDLOG_DETAIL_LEVEL_INFO,      \
                                 ::hybridlog::detail::kLoneValue)) {                            \
        ::hybridlog::detail::log_mlperf(HYBRIDLOG_DETAIL_SITE, hybridlog_target, __VA_ARGS__);  \
      }                                                                                         \
    }                                                                                           \
  } while (false)

#define HYBRIDLOG_MLLOG_START(...) HYBRIDLOG_DETAIL_MLLOG(MllogStart, __VA_ARGS__)
#define HYBRIDLOG_MLLOG_END(...) HYBRIDLOG_DETAIL_MLLOG(MllogEnd, __VA_ARGS__)
#define HYBRIDLOG_MLLOG_EVENT(...) HYBRIDLOG_DETAIL_MLLOG(MllogEvent, __VA_ARGS__)

#endif  // HYBRIDLOG_MLLOG_H_
