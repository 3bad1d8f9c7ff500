// SPDX-License-Identifier: Apache-2.0
// Finds the tensors in a value, and describes them where torch's operator<< would print their data.
#ifndef HYBRIDLOG_DETAIL_TENSOR_HOLDERS_H_
#define HYBRIDLOG_DETAIL_TENSOR_HOLDERS_H_

#include <hybridlog/detail/kinds.h>

#include <ostream>
#include <type_traits>
#include <utility>

namespace c10 {
struct IValue;
}

namespace hybridlog::detail {
namespace {

// <hybridlog/torch.h> specialises this, with a static `write(stream, value)`.
template <class T, class = void>
struct Description {};
template <class T>
using Described = decltype(&Description<T>::write);

template <class T>
constexpr bool needs_description() {
  return is_tensor<T>() || Has<StableTensor, T>::value || std::is_same_v<T, c10::IValue> ||
         Has<Described, T>::value;
}

template <class T>
using MappedType = typename T::mapped_type;

// What std::ref(x) or an element of a c10::List converts to.
template <template <class...> class Template, class First, class... Rest>
const First& first_argument_of(const Template<First, Rest...>& value);
template <class T>
using FirstArgument = decltype(first_argument_of(std::declval<const T&>()));
template <class T>
using Referent = std::enable_if_t<std::is_convertible_v<const T&, FirstArgument<T>>,
                                  std::decay_t<FirstArgument<T>>>;

// `Depth` ends the search in a type that holds itself.
template <class T, int Depth = 8>
constexpr bool holds_tensor();

template <int Depth, template <class...> class Template, class... Types>
constexpr bool any_holds_tensor(const Template<Types...>* /*type*/) {
  return (holds_tensor<std::decay_t<Types>, Depth>() || ...);
}
template <int Depth>
constexpr bool any_holds_tensor(const void* /*type*/) {
  return false;
}

template <class T, int Depth>
constexpr bool holds_tensor() {
  if constexpr (!std::is_class_v<T> || Depth == 0) {
    return false;
  } else if constexpr (needs_description<T>()) {
    return true;
  } else if constexpr (Has<OptionalLike, T>::value) {
    return holds_tensor<std::decay_t<decltype(*std::declval<const T&>())>, Depth - 1>();
  } else if constexpr (Has<Element, T>::value && !Has<MappedType, T>::value) {
    return holds_tensor<Element<T>, Depth - 1>();
  } else if constexpr (Has<Element, T>::value || is_tuple<T>() || Has<VariantLike, T>::value) {
    return any_holds_tensor<Depth - 1>(static_cast<const T*>(nullptr));
  } else if constexpr (Has<Referent, T>::value) {
    return holds_tensor<Referent<T>, Depth - 1>();
  } else {
    return false;
  }
}

// `put(stream, part)` writes the parts that hold no tensor.
template <class Put, class T>
void describe(const Put& put, std::ostream& out, const T& value);

template <class Put, class T, std::size_t... Index>
void describe_tuple(const Put& put, std::ostream& out, const T& tuple,
                    std::index_sequence<Index...> /*indices*/) {
  out << '(';
  (describe(put, out << (Index == 0 ? "" : ", "), get<Index>(tuple)), ...);
  out << ')';
}

template <class Put, class T>
void describe_range(const Put& put, std::ostream& out, const T& range) {
  constexpr bool kIsMap = Has<MappedType, T>::value;
  const char* separator = "";
  out << (kIsMap ? '{' : '[');
  for (const auto& element : range) {
    out << std::exchange(separator, ", ");
    if constexpr (Has<MapLike, T>::value) {
      describe(put, out, element.first);
      describe(put, out << ": ", element.second);
    } else if constexpr (kIsMap) {  // a c10::Dict
      describe(put, out, element.key());
      describe(put, out << ": ", element.value());
    } else {
      describe(put, out, element);
    }
  }
  out << (kIsMap ? '}' : ']');
}

template <class Put, class T>
void describe(const Put& put, std::ostream& out, const T& value) {
  if constexpr (!holds_tensor<T>()) {
    put(out, value);
  } else if constexpr (needs_description<T>()) {
    static_assert(Has<Described, T>::value,
                  "to log a tensor or an IValue, #include <hybridlog/torch.h>");
    if constexpr (Has<Described, T>::value) Description<T>::write(out, value);
  } else if constexpr (Has<OptionalLike, T>::value) {
    value.has_value() ? describe(put, out, *value) : void(out << "None");
  } else if constexpr (Has<Element, T>::value) {
    describe_range(put, out, value);
  } else if constexpr (is_tuple<T>()) {
    describe_tuple(put, out, value, std::make_index_sequence<std::tuple_size<T>::value>());
  } else if constexpr (Has<VariantLike, T>::value) {
    visit([&](const auto& held) { describe(put, out, held); }, value);
  } else {
    describe<Put, Referent<T>>(put, out, value);
  }
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_TENSOR_HOLDERS_H_
