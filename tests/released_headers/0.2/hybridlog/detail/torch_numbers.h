// torch's numbers. They are known even without <hybridlog/torch.h>: each has an operator<<, and
// {:.3} would cut its text short where it should round.
#ifndef HYBRIDLOG_DETAIL_TORCH_NUMBERS_H_
#define HYBRIDLOG_DETAIL_TORCH_NUMBERS_H_

#include <hybridlog/detail/shapes.h>

#include <type_traits>

namespace c10 {
struct BFloat16;
struct Float8_e4m3fn;
struct Float8_e4m3fnuz;
struct Float8_e5m2;
struct Float8_e5m2fnuz;
struct Float8_e8m0fnu;
struct Half;
class Scalar;
class SymBool;
class SymFloat;
class SymInt;
template <typename T>
struct complex;
}  // namespace c10

namespace hybridlog::detail {
namespace {

template <class T, class... Choices>
constexpr bool is_one_of() {
  return (std::is_same_v<T, Choices> || ...);
}

template <class T>
constexpr bool is_torch_float() {
  return is_one_of<T, c10::Half, c10::BFloat16, c10::Float8_e4m3fn, c10::Float8_e4m3fnuz,
                   c10::Float8_e5m2, c10::Float8_e5m2fnuz, c10::Float8_e8m0fnu>();
}

template <class T>
constexpr bool is_torch_number() {
  return is_one_of<T, c10::Scalar, c10::SymInt, c10::SymFloat, c10::SymBool, c10::complex<float>,
                   c10::complex<double>, c10::complex<c10::Half>>();
}

// A symbolic number prints as its symbol. Asking for its value would pin it in the traced graph.
template <class Encoder, class T>
void add_torch_number(Encoder& out, const T& number) {
  if constexpr (std::is_same_v<T, c10::Scalar>) {
    if (number.isSymInt()) return out.add(number.toSymInt());
    if (number.isSymFloat()) return out.add(number.toSymFloat());
    if (number.isSymBool()) return out.add(number.toSymBool());
    if (number.isBoolean()) return out.add(number.toBool());
    if (number.isComplex()) return out.add(number.toComplexDouble());
    if (number.isFloatingPoint()) return out.add(number.toDouble());
    number.toDouble() < 0 ? out.add(number.toLong()) : out.add(number.toUInt64());
  } else if constexpr (std::is_same_v<T, c10::SymInt>) {
    if (const auto known = number.maybe_as_int()) return out.add(*known);
    out.add_composite(abi::Shape::Symbol, number.toSymNodeImplUnowned()->str());
  } else if constexpr (std::is_same_v<T, c10::SymFloat>) {
    if (!number.is_symbolic()) return out.add(number.as_float_unchecked());
    out.add_composite(abi::Shape::Symbol, number.toSymNodeImplUnowned()->str());
  } else if constexpr (std::is_same_v<T, c10::SymBool>) {
    if (const auto known = number.maybe_as_bool()) return out.add(*known);
    out.add_composite(abi::Shape::Symbol, number.toSymNodeImplUnowned()->str());
  } else {
    out.add_composite(abi::Shape::Complex, number.real(), number.imag());
  }
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_TORCH_NUMBERS_H_
