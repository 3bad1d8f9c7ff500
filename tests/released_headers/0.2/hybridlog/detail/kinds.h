// Tells kinds of type by what they can do, since their own headers would slow every file down.
#ifndef HYBRIDLOG_DETAIL_KINDS_H_
#define HYBRIDLOG_DETAIL_KINDS_H_

#include <string>  // std::begin and its relatives
#include <type_traits>
#include <utility>

namespace at {
class TensorBase;
}
struct AtenTensorOpaque;

namespace hybridlog::detail {
namespace {

template <template <class> class Expression, class T, class = void>
struct Has : std::false_type {};
template <template <class> class Expression, class T>
struct Has<Expression, T, std::void_t<Expression<T>>> : std::true_type {};

// These hide global functions, so that a call finds only those that belong with its argument.
template <class Never>
void format_as();
template <class Never>
void as_const();
// Before C++20, get<0>(x) parses only where a template of that name is in sight.
using std::get;

template <class T>
using FormatAs = std::decay_t<decltype(format_as(std::declval<const T&>()))>;
// The type, a base or a template argument is the standard library's.
template <class T>
using OfStd = decltype(as_const(std::declval<T&>()));

// Numbers

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

template <class T>
constexpr bool is_number() {
  return std::is_arithmetic_v<T> || std::is_same_v<T, Int128> || std::is_same_v<T, UInt128>;
}

template <class T>
constexpr bool is_wide_char() {
  return std::is_same_v<T, wchar_t> || std::is_same_v<T, char16_t> || std::is_same_v<T, char32_t>;
}

template <class T>
using Promoted = decltype(+std::declval<const T&>());
template <class T>
using AsChar = decltype(std::declval<const T&>().operator char());
template <class T>
using AsSignedChar = decltype(std::declval<const T&>().operator signed char());
template <class T>
using AsUnsignedChar = decltype(std::declval<const T&>().operator unsigned char());

template <class T>
constexpr bool converts_to_number() {
  if constexpr (Has<Promoted, T>::value && !Has<AsChar, T>::value && !Has<AsSignedChar, T>::value &&
                !Has<AsUnsignedChar, T>::value) {
    return is_number<Promoted<T>>();
  } else {
    return false;
  }
}

// _Float16, __fp16 and __bf16, which not every compiler can name.
template <class T>
constexpr bool is_short_float() {
  if constexpr (std::is_class_v<T> || std::is_union_v<T> || std::is_enum_v<T>) {
    return false;
  } else if constexpr (std::is_convertible_v<T, float>) {
    return sizeof(T) == 2;
  } else {
    return false;
  }
}

template <class T>
using AtomicLike = decltype(std::declval<const T&>().is_lock_free(), void(&T::is_always_lock_free));
template <class T>
using BitReference =
    std::enable_if_t<std::is_convertible_v<const T&, bool>, decltype(std::declval<T&>().flip())>;
template <class T>
using StdComplex =
    std::void_t<OfStd<T>, typename T::value_type, decltype(std::declval<const T&>().imag())>;
template <class T>
using StdDuration =
    std::void_t<OfStd<T>, typename T::period, decltype(std::declval<const T&>().count())>;

// CUDA's. torch compiles them without their conversion operators.
template <class T>
using CudaHalf = std::enable_if_t<sizeof(T) == 2, decltype(__half2float(std::declval<T>()))>;
template <class T>
using CudaBfloat16 =
    std::enable_if_t<sizeof(T) == 2, decltype(__bfloat162float(std::declval<T>()))>;
template <class T>
using CudaFloat8 = std::enable_if_t<sizeof(T) == 1 && sizeof(T::__x) == 1,
                                    decltype(static_cast<float>(std::declval<const T&>()))>;
template <class T>
using Dim3Like =
    std::enable_if_t<sizeof(T) == 3 * sizeof(unsigned) &&
                     std::is_same_v<void(decltype(T::x), decltype(T::y), decltype(T::z)),
                                    void(unsigned, unsigned, unsigned)>>;

// Ranges

template <class T>
using Element =
    std::remove_cv_t<std::remove_reference_t<decltype(std::end(std::declval<const T&>()),
                                                      *std::begin(std::declval<const T&>()))>>;
template <class T>
using Data = std::enable_if_t<
    std::is_same_v<const Element<T>*, decltype(std::size(std::declval<const T&>()),
                                               std::data(std::declval<const T&>()))>>;
template <class T>
using ValueType = typename T::value_type;
template <class T>
using TraitsType = typename T::traits_type;
template <class T>
using KeyType = typename T::key_type;
template <class T>
using MapLike = std::void_t<typename T::mapped_type, decltype(std::declval<Element<T>>().second)>;

// What holds other values

template <class T>
using OptionalLike =
    decltype(std::declval<const T&>().has_value(), void(*std::declval<const T&>()));
template <class T>
using ErrorOf = decltype(std::declval<const T&>().error());
template <class T>
using VariantLike = decltype(std::declval<const T&>().valueless_by_exception());
template <class T>
using StdReference =
    std::enable_if_t<std::is_same_v<typename T::type&, decltype(std::declval<const T&>().get())>,
                     OfStd<T>>;
template <class T>
using StdMonostate = std::enable_if_t<std::is_empty_v<T> && std::is_default_constructible_v<T>,
                                      std::void_t<OfStd<T>, decltype(T() < T())>>;
template <class T>
using StdNullopt =
    std::enable_if_t<std::is_empty_v<T> && !std::is_default_constructible_v<T>, OfStd<T>>;

template <class T>
using TupleSize = decltype(std::tuple_size<T>::value);
template <class T>
using FirstOf = decltype(get<0>(std::declval<const T&>()));

template <class T>
constexpr bool is_tuple() {
  if constexpr (!Has<TupleSize, T>::value) {
    return false;
  } else if constexpr (std::tuple_size<T>::value == 0) {
    return true;
  } else {
    return Has<FirstOf, T>::value;
  }
}

// Tensors

template <class T>
constexpr bool is_tensor() {
  if constexpr (std::is_class_v<T>) return std::is_convertible_v<const T*, const at::TensorBase*>;
  return false;
}

template <class T>
using StableTensor =
    std::enable_if_t<std::is_same_v<AtenTensorOpaque*, decltype(std::declval<const T&>().get())>,
                     decltype(std::declval<const T&>().scalar_type())>;

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_KINDS_H_
