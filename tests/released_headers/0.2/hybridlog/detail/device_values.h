// The arguments of a log call in device code, as the words of a slot.
#ifndef HYBRIDLOG_DETAIL_DEVICE_VALUES_H_
#define HYBRIDLOG_DETAIL_DEVICE_VALUES_H_

#include <hybridlog/detail/device_ring.h>
#include <hybridlog/detail/kinds.h>
#include <hybridlog/detail/torch_numbers.h>

#include <cstring>
#include <type_traits>

namespace hybridlog::detail::gpu {
namespace {

using abi::device::Kind;

// None if device code cannot log it. Each prints as it does on the host.
template <class T>
constexpr Kind kind_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return Kind::Bool;
  } else if constexpr (std::is_same_v<T, char>) {
    return Kind::Char;
  } else if constexpr (std::is_enum_v<T>) {
    return kind_of<decltype(+std::underlying_type_t<T>())>();
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) > sizeof(Word) ? Kind::None : (std::is_signed_v<T> ? Kind::Int : Kind::UInt);
  } else if constexpr (std::is_same_v<T, double>) {
    return Kind::Double;
  } else if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return is_one_of<T, char*, const char*>() ? Kind::None : Kind::Pointer;
  } else if constexpr (!std::is_class_v<T>) {
    return std::is_same_v<T, float> ? Kind::Float : Kind::None;
  } else if constexpr (is_torch_float<T>() || Has<CudaHalf, T>::value ||
                       Has<CudaBfloat16, T>::value || Has<CudaFloat8, T>::value) {
    return Kind::Float;
  } else {
    return Has<Dim3Like, T>::value ? Kind::Dim3 : Kind::None;
  }
}

// Variables, since device code may not call the host's constexpr functions.
template <class T>
constexpr Kind kKindOf = kind_of<T>();
template <class T>
constexpr bool kCastsToFloat = std::is_same_v<T, float> || is_torch_float<T>() || sizeof(T) == 1;
template <class... Args>
constexpr unsigned kWordsOf = (0U + ... + (kKindOf<Args> == Kind::Dim3 ? 2U : 1U));

template <class... Args>
constexpr Word kinds_of() {
  Word kinds = 0;
  unsigned words = 0;
  for (const Kind kind : {kKindOf<Args>..., Kind::None}) {
    for (int left = kind == Kind::Dim3 ? 2 : 1; left != 0; --left) {
      if (words < abi::device::kValueWords) kinds |= static_cast<Word>(kind) << (4 * words++);
    }
  }
  return kinds;
}
template <class... Args>
constexpr Word kKindsOf = kinds_of<Args...>();

template <class Bits, class T>
HYBRIDLOG_DETAIL_ON_DEVICE Word bits_of(T number) {
  Bits bits;
  memcpy(&bits, &number, sizeof(bits));
  return bits;
}

template <class Slot, class T>
HYBRIDLOG_DETAIL_ON_DEVICE void add_value(Slot& slot, const T& value) {
  if constexpr (kKindOf<T> == Kind::Dim3) {
    slot.add((Word{value.y} << 32) | value.x);
    slot.add(value.z);
  } else if constexpr (kKindOf<T> == Kind::Pointer) {
    slot.add(reinterpret_cast<Word>(value));
  } else if constexpr (kKindOf<T> == Kind::Double) {
    slot.add(bits_of<Word>(value));
  } else if constexpr (kKindOf<T> == Kind::None) {
    static_assert(kKindOf<T> != Kind::None,
                  "device code can log bool, integers of up to 64 bits, enums, float, double, "
                  "__half, __nv_bfloat16, pointers and dim3. Text belongs in the format");
  } else if constexpr (kKindOf<T> != Kind::Float) {
    slot.add(static_cast<Word>(value));
  } else if constexpr (kCastsToFloat<T>) {
    slot.add(bits_of<std::uint32_t>(static_cast<float>(value)));
  } else if constexpr (Has<CudaHalf, T>::value) {
    slot.add(bits_of<std::uint32_t>(__half2float(value)));
  } else {
    slot.add(bits_of<std::uint32_t>(__bfloat162float(value)));
  }
}

}  // namespace
}  // namespace hybridlog::detail::gpu

#endif  // HYBRIDLOG_DETAIL_DEVICE_VALUES_H_
