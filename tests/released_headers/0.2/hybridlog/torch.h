// hybridlog.h, and torch's tensors as arguments. It works under torch's stable ABI too.
//
//   LOG_INFO("input {}", x);                // input Tensor(float32, [2, 3], cuda:0)
//   LOG_DEBUG("{}", hybridlog::summary(x)); // Tensor(...) min=0 max=3 mean=1.667 nan=1 inf=0
//
// Only a summary reads a tensor's data, and so waits for its device.
#ifndef HYBRIDLOG_TORCH_H_
#define HYBRIDLOG_TORCH_H_

#include <hybridlog/detail/stable_tensors.h>
#include <hybridlog/detail/statistics.h>
#include <hybridlog/hybridlog.h>

#if defined(TORCH_TARGET_VERSION) || defined(TORCH_STABLE_ONLY)
#include <torch/csrc/stable/tensor.h>
#else
#include <hybridlog/detail/aten_tensors.h>
#endif

#include <optional>
#include <ostream>
#include <string>
#include <type_traits>
#include <utility>

namespace hybridlog::detail {

// Outside the unnamed namespace, so that a header may declare a variable or a function with it.
template <class Tensor>
struct Summary {
  Tensor tensor;
};

namespace {

template <class T>
struct Adapter<T, std::enable_if_t<is_tensor<T>() || Has<StableTensor, T>::value>> {
  static void write(Encoder& out, const T& tensor) { out.add(Description<T>::text(tensor)); }
};

template <class Tensor>
struct Description<Summary<Tensor>> {
  static std::string text(const Summary<Tensor>& summary) {
    return Description<Tensor>::text(summary.tensor) +
           or_exception_text([&] { return Description<Tensor>::statistics(summary.tensor); },
                             [](const std::string& cause) {
                               // torch's messages go on with a stack trace.
                               const std::size_t end = cause.find('\n');
                               return ' ' + cause.substr(0, end) + (end == cause.npos ? "" : ">");
                             });
  }
  static void write(std::ostream& out, const Summary<Tensor>& summary) { out << text(summary); }
};

template <class Tensor>
struct Adapter<Summary<Tensor>> {
  static void write(Encoder& out, const Summary<Tensor>& summary) {
    out.add(Description<Summary<Tensor>>::text(summary));
  }
};

// What an op receives for `Tensor?`. It prints as the tensor does, whatever operator<< it has.
template <class T>
struct Adapter<std::optional<T>, std::enable_if_t<is_tensor<T>()>> {
  static void write(Encoder& out, const std::optional<T>& tensor) {
    tensor ? out.add(*tensor) : out.add_composite(Shape::None);
  }
};

template <class T>
struct Description<std::optional<T>, std::void_t<Described<T>>> {
  static void write(std::ostream& out, const std::optional<T>& value) {
    if (value) return Description<T>::write(out, *value);
    out << "None";
  }
};

// TensorList, std::vector<Tensor>, a stack of IValues and the like.
template <class T>
constexpr bool is_described_list() {
  if constexpr (!Has<Element, T>::value || !Has<ValueType, T>::value ||
                Has<OptionalLike, T>::value) {
    return false;
  } else if constexpr (std::is_same_v<ValueType<T>, T> || has_own_operator<T>()) {
    return false;
  } else {
    return Has<Described, ValueType<T>>::value;
  }
}

template <class T>
struct Description<T, std::enable_if_t<is_described_list<T>()>> {
  static void write(std::ostream& out, const T& range) {
    const char* separator = "";
    out << '[';
    for (const auto& element : range) {
      out << std::exchange(separator, ", ");
      Description<ValueType<T>>::write(out, element);
    }
    out << ']';
  }
};

}  // namespace
}  // namespace hybridlog::detail

namespace hybridlog {

// An argument that prints as the tensor does, and then its least, greatest and mean finite value
// and its counts of NaNs and infinities. The data is read only when the result is logged.
template <class Tensor>
HYBRIDLOG_DETAIL_INLINE detail::Summary<Tensor> summary(const Tensor& tensor) {
  static_assert(detail::is_tensor<Tensor>() || detail::Has<detail::StableTensor, Tensor>::value,
                "hybridlog::summary() takes an at::Tensor or a torch::stable::Tensor");
  return {tensor};
}

}  // namespace hybridlog

#endif  // HYBRIDLOG_TORCH_H_
