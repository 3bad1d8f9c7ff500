// SPDX-License-Identifier: Apache-2.0
// The stream of HYBRIDLOG_STREAM, which describes a tensor where torch would print its data.
//
// For that, every << of the statement has to be ours, so this is no std::ostream. It hands other
// values to `Put`, a generic lambda from the call site, which sees the caller's operators.
#ifndef HYBRIDLOG_DETAIL_RECORD_STREAM_H_
#define HYBRIDLOG_DETAIL_RECORD_STREAM_H_

#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/own_operators.h>
#include <hybridlog/detail/tensor_holders.h>

#include <ostream>
#include <type_traits>
#include <utility>

namespace hybridlog::detail {
namespace {

// Its operator ties with a template that takes a temporary stream of any class, as ours would.
struct AnyStreamRival {
  template <class T>
  RivalWon operator<<(T&& /*value*/) {
    return {};
  }
};

template <class Put>
class RecordStream {
  template <class T>
  using IfNoTie = std::invoke_result_t<const Put&, AnyStreamRival, T>;

 public:
  HYBRIDLOG_DETAIL_INLINE RecordStream(std::ostream& out, const Put& put) : out_(out), put_(put) {}

  // NOLINTNEXTLINE(google-explicit-constructor)
  HYBRIDLOG_DETAIL_INLINE operator std::ostream&() const { return out_; }

  // By value, since a bit-field has no address, and a constant member may have none.
  template <class T, std::enable_if_t<std::is_scalar_v<T>, int> = 0, class = IfNoTie<T&>>
  HYBRIDLOG_DETAIL_INLINE decltype(auto) operator<<(T value) {
    return pass_on(value);
  }
  template <class T, std::enable_if_t<!std::is_scalar_v<std::decay_t<T>>, int> = 0,
            class = IfNoTie<T>>
  HYBRIDLOG_DETAIL_INLINE decltype(auto) operator<<(T&& value) {
    if constexpr (is_described<std::decay_t<T>>()) {
      describe(put_, out_, value);
      return std::move(*this);
    } else {
      return pass_on(std::forward<T>(value));
    }
  }
  // The caller may have an operator for arrays. Text stays a pointer, for fewer instantiations.
  template <class T, std::size_t Size,
            std::enable_if_t<!std::is_same_v<const T, const char>, int> = 0>
  HYBRIDLOG_DETAIL_INLINE decltype(auto) operator<<(T (&array)[Size]) {  // NOLINT(modernize-*)
    if constexpr (holds_tensor<std::remove_cv_t<T>>()) {
      describe_range(put_, out_, array);
      return std::move(*this);
    } else {
      return pass_on(array);
    }
  }
  HYBRIDLOG_DETAIL_INLINE RecordStream&& operator<<(std::ostream& (*manipulate)(std::ostream&)) {
    manipulate(out_);
    return std::move(*this);
  }

 private:
  // An operator for just that type of holder knows best. It ties with the rival.
  template <class T>
  static constexpr bool is_described() {
    if constexpr (needs_description<T>() || !holds_tensor<T>()) {
      return needs_description<T>();
    } else {
      return std::is_invocable_v<const Put&, Rival<const T&>&, const T&>;
    }
  }

  // A manipulator may return an object of its own, which takes the next value.
  template <class T>
  HYBRIDLOG_DETAIL_INLINE decltype(auto) pass_on(T&& value) {
    if constexpr (std::is_convertible_v<decltype(put_(out_, std::forward<T>(value))),
                                        std::ostream&>) {
      put_(out_, std::forward<T>(value));
      return std::move(*this);
    } else {
      return put_(out_, std::forward<T>(value));
    }
  }

  std::ostream& out_;
  const Put& put_;
};

}  // namespace
}  // namespace hybridlog::detail

#define HYBRIDLOG_DETAIL_FORWARD(name) static_cast<decltype(name)&&>(name)
#define HYBRIDLOG_DETAIL_PUT_ONE \
  HYBRIDLOG_DETAIL_FORWARD(hybridlog_out) << HYBRIDLOG_DETAIL_FORWARD(hybridlog_value)
#define HYBRIDLOG_DETAIL_PUT                                                               \
  [](auto&& hybridlog_out, auto&& hybridlog_value) -> decltype(HYBRIDLOG_DETAIL_PUT_ONE) { \
    return HYBRIDLOG_DETAIL_PUT_ONE;                                                       \
  }

#endif  // HYBRIDLOG_DETAIL_RECORD_STREAM_H_
