// Which wire form each kind of argument takes.
#ifndef HYBRIDLOG_DETAIL_ARGUMENTS_H_
#define HYBRIDLOG_DETAIL_ARGUMENTS_H_

#include <hybridlog/detail/kinds.h>
#include <hybridlog/detail/own_operators.h>
#include <hybridlog/detail/text_stream.h>
#include <hybridlog/detail/torch_numbers.h>
#include <hybridlog/detail/wide_text.h>
#include <hybridlog/detail/wire.h>

#include <string_view>
#include <type_traits>
#include <utility>

namespace hybridlog::detail {

template <class T>
struct Field {
  std::string_view key;
  const T& value;
};

namespace {

// Our other headers specialise these two, with a static `write(encoder, value)`. An Adapter comes
// before anything that the type offers itself, and a Formatter after.
template <class T, class = void>
struct Adapter {};
template <class T, class = void>
struct Formatter {};

template <class T>
using Adapted = decltype(&Adapter<T>::write);
template <class T>
using Formatted = decltype(&Formatter<T>::write);

template <class T>
struct IsField : std::false_type {};
template <class T>
struct IsField<Field<T>> : std::true_type {};

template <class T>
HYBRIDLOG_DETAIL_INLINE auto number_to_wire(T value) noexcept {
  if constexpr (std::is_same_v<T, bool>) {
    return Scalar<Tag::Bool, bool>{value};
  } else if constexpr (std::is_same_v<T, char>) {
    return Scalar<Tag::Char, char>{value};
  } else if constexpr (is_wide_char<T>()) {
    return Scalar<Tag::CodePoint, std::uint32_t>{static_cast<std::uint32_t>(value)};
  } else if constexpr (std::is_same_v<T, Int128>) {
    return Scalar<Tag::Int128, T>{value};
  } else if constexpr (std::is_same_v<T, UInt128>) {
    return Scalar<Tag::UInt128, T>{value};
  } else if constexpr (std::is_same_v<T, float>) {
    return Scalar<Tag::Float, T>{value};
  } else if constexpr (std::is_same_v<T, long double>) {
    return Scalar<Tag::LongDouble, T>{value};
  } else if constexpr (std::is_floating_point_v<T>) {
    return Scalar<Tag::Double, double>{static_cast<double>(value)};
  } else if constexpr (std::is_signed_v<T>) {
    return Scalar<Tag::Int, std::int64_t>{value};
  } else {
    return Scalar<Tag::UInt, std::uint64_t>{value};
  }
}

// Each element prints as three characters or more, so this many pass the message limit.
constexpr std::size_t kElementLimit = abi::kMessageLimit / 2;

// Numbers that lie side by side, as tensor.sizes() do, go into the ring with no allocation.
template <class T>
struct Numbers {
  const T* data;
  std::size_t count;

  std::size_t size() const noexcept {
    return kCountSize + (count * decltype(number_to_wire(*data))::kSize);
  }
  char* put(char* out) const noexcept {
    out = put_tagged(out, Tag::Range, static_cast<std::uint32_t>(count));
    for (std::size_t i = 0; i < count; ++i) out = number_to_wire(data[i]).put(out);
    return out;
  }
};

template <class T>
HYBRIDLOG_DETAIL_INLINE auto to_wire(const T& value);

// Builds one value out of others. All is copied at once, so those may be temporaries.
struct Encoder {
  std::string bytes;

  template <class T>
  void add(const T& value) {
    append_wire(bytes, to_wire(value));
  }

  template <class... Values>
  void add_composite(Shape shape, const Values&... values) {
    append_wire(bytes, Opening{shape, sizeof...(values)});
    (add(values), ...);
  }
};

template <class Write>
Encoded encode(const Write& write) {
  return or_exception_text(
      [&] {
        Encoder out;
        write(out);
        return Encoded{std::move(out.bytes)};
      },
      [](const std::string& cause) {
        Encoded encoded;
        append_wire(encoded.bytes, Text(cause.data(), cause.size()));
        return encoded;
      });
}

// Adds to the range or composite that `out` has just opened, and then corrects its count.
template <bool IsMap, class As, class Iterator, class End>
void add_elements(Encoder& out, Iterator at, const End& end) {
  const std::size_t count_at = out.bytes.size() - sizeof(std::uint32_t);
  std::uint32_t count = 0;
  for (; at != end; ++at) {
    count += IsMap ? 2 : 1;
    // Hardly any encoding is six times as long as its text, so the message is cut before this.
    if (out.bytes.size() > 6 * abi::kMessageLimit) {
      for (int i = 0; i < (IsMap ? 2 : 1); ++i) out.add_composite(Shape::Symbol, "...");
      break;
    }
    const As& element = *at;
    if constexpr (IsMap) {
      out.add(element.first);
      out.add(element.second);
    } else {
      out.add(element);
    }
  }
  std::memcpy(&out.bytes[count_at], &count, sizeof(count));
}

// Whether iterating gives objects that only stand for the elements, as with a c10::List.
template <class T>
constexpr bool yields_proxies() {
  if constexpr (Has<ValueType, T>::value && std::is_class_v<Element<T>>) {
    return !std::is_base_of_v<ValueType<T>, Element<T>> && !has_own_operator<Element<T>>() &&
           !Has<MapLike, T>::value && std::is_convertible_v<Element<T>, ValueType<T>>;
  } else {
    return false;
  }
}

template <class T>
Encoded encode_range(const T& range) {
  return encode([&](Encoder& out) {
    constexpr bool kHasValues = Has<MapLike, T>::value;
    constexpr bool kIsMap = kHasValues && !has_own_operator<Element<T>>();
    if constexpr (kIsMap || (!kHasValues && Has<KeyType, T>::value)) {
      append_wire(out.bytes, Opening{kIsMap ? Shape::Map : Shape::Set, 0});
    } else {
      append_wire(out.bytes, Scalar<Tag::Range, std::uint32_t>{0});
    }
    if constexpr (yields_proxies<T>()) {
      add_elements<kIsMap, ValueType<T>>(out, std::begin(range), std::end(range));
    } else {
      add_elements<kIsMap, std::remove_reference_t<decltype(*std::begin(range))>>(
          out, std::begin(range), std::end(range));
    }
  });
}

template <class T, std::size_t... Index>
void add_tuple(Encoder& out, [[maybe_unused]] const T& tuple, std::index_sequence<Index...>) {
  out.add_composite(Shape::Tuple, get<Index>(tuple)...);
}

template <class Period>
auto unit_of() {
  constexpr struct {
    std::intmax_t seconds;
    const char* multiple;
    const char* fraction;
  } kUnits[] = {{1, "s", "s"},
                {10, "das", "ds"},
                {60, "min", nullptr},
                {100, "hs", "cs"},
                {1'000, "ks", "ms"},
                {3'600, "h", nullptr},
                {86'400, "d", nullptr},
                {1'000'000, "Ms", "\xC2\xB5s"},
                {1'000'000'000, "Gs", "ns"},
                {1'000'000'000'000, "Ts", "ps"},
                {1'000'000'000'000'000, "Ps", "fs"},
                {1'000'000'000'000'000'000, "Es", "as"}};
  for (const auto& unit : kUnits) {
    if (Period::num == unit.seconds && Period::den == 1) return std::string(unit.multiple);
    if (Period::den == unit.seconds && Period::num == 1 && unit.fraction != nullptr) {
      return std::string(unit.fraction);
    }
  }
  std::string text = "[";
  text.append(digits_of(Period::num));
  if (Period::den != 1) text.append("/").append(digits_of(Period::den));
  return text.append("]s");
}

template <class Make>
OwnedText make_text(const Make& make) {
  return {or_exception_text(make, [](std::string cause) { return cause; })};
}

template <class T>
OwnedText stream_to_text(const T& value) {
  return make_text([&] { return text_of([&](std::ostream& out) { out << value; }); });
}

// A type that has no operator<< of its own, and is no range.
template <class T>
void add_by_kind(Encoder& out, const T& value) {
  if constexpr (Has<OptionalLike, T>::value && !Has<ErrorOf, T>::value) {
    value.has_value() ? out.add(*value) : out.add_composite(Shape::None);
  } else if constexpr (Has<StdComplex, T>::value) {
    out.add_composite(Shape::Complex, value.real(), value.imag());
  } else if constexpr (Has<StdDuration, T>::value) {
    out.add_composite(Shape::Duration, +value.count(), unit_of<typename T::period>());
  } else if constexpr (is_tuple<T>()) {
    add_tuple(out, value, std::make_index_sequence<std::tuple_size<T>::value>());
  } else if constexpr (Has<VariantLike, T>::value) {
    if (value.valueless_by_exception()) {
      append_wire(out.bytes, Opening{Shape::Variant, 1});
      return out.add_composite(Shape::Symbol, "valueless by exception");
    }
    visit([&](const auto& held) { out.add_composite(Shape::Variant, held); }, value);
  } else if constexpr (Has<AtomicLike, T>::value) {
    out.add(value.load());
  } else if constexpr (Has<StdReference, T>::value) {
    out.add(value.get());
  } else if constexpr (Has<BitReference, T>::value) {
    out.add(static_cast<bool>(value));
  } else if constexpr (Has<Formatted, T>::value) {
    Formatter<T>::write(out, value);
  } else if constexpr (Has<CudaHalf, T>::value) {
    out.add(__half2float(value));
  } else if constexpr (Has<CudaBfloat16, T>::value) {
    out.add(__bfloat162float(value));
  } else if constexpr (Has<CudaFloat8, T>::value) {
    out.add(static_cast<float>(value));
  } else if constexpr (Has<Streamed, T>::value) {  // by a conversion
    if constexpr (converts_to_number<T>()) {
      out.add(+value);
    } else {
      append_wire(out.bytes, stream_to_text(value));
    }
  } else if constexpr (Has<Dim3Like, T>::value) {
    out.add_composite(Shape::Tuple, value.x, value.y, value.z);
  } else if constexpr (Has<StdMonostate, T>::value) {
    out.add_composite(Shape::Symbol, "monostate");
  } else {
    static_assert(Has<StdNullopt, T>::value,
                  "hybridlog cannot log this type: give it an operator<<(std::ostream&, ...) or a "
                  "format_as() in its own namespace, or include <hybridlog/fmt.h> if fmt knows it");
    out.add_composite(Shape::None);
  }
}

template <class T>
constexpr bool is_range() {
  if constexpr (!Has<Element, T>::value || Has<OptionalLike, T>::value) {
    return false;
  } else if constexpr (std::is_same_v<Element<T>, T>) {  // as a std::filesystem::path is
    return false;
  } else if constexpr (!std::is_array_v<T> && !Has<ValueType, T>::value) {
    // What is no container, such as a pybind11 object, might be used up by iterating it.
    return !Has<Streamed, T>::value && !Has<Formatted, T>::value;
  } else if constexpr (is_plain<Element<T>>() || Has<Adapted, Element<T>>::value) {
    return true;
  } else {
    return std::is_array_v<T> || !has_own_operator<T>();
  }
}

template <class T>
constexpr bool uses_format_as() {
  if constexpr (has_own_operator<T>()) {  // first, since a format_as() for any type may not compile
    return false;
  } else if constexpr (Has<FormatAs, T>::value) {
    return !std::is_same_v<FormatAs<T>, T>;
  } else {
    return false;
  }
}

template <class T>
HYBRIDLOG_DETAIL_INLINE auto pointer_to_wire(T* pointer) noexcept {
  if constexpr (std::is_same_v<std::remove_const_t<T>, char>) {
    const char* text = pointer != nullptr ? pointer : "(null)";
    return Text(text, std::strlen(text));
  } else if constexpr (is_wide_char<std::remove_const_t<T>>()) {
    return make_text([&] { return pointer != nullptr ? utf8_until_zero(pointer) : "(null)"; });
#ifdef __cpp_char8_t
  } else if constexpr (std::is_same_v<std::remove_const_t<T>, char8_t>) {
    const char* text = pointer != nullptr ? reinterpret_cast<const char*>(pointer) : "(null)";
    return Text(text, std::strlen(text));
#endif
  } else {
    return Scalar<Tag::Pointer, std::uint64_t>{reinterpret_cast<std::uintptr_t>(pointer)};
  }
}

template <class T>
HYBRIDLOG_DETAIL_INLINE auto range_to_wire(const T& range) {
  if constexpr (std::is_array_v<T> && is_wide_char<Element<T>>()) {
    return make_text([&] { return utf8_until_zero(range, std::extent_v<T>); });
  } else if constexpr (Has<TraitsType, T>::value && is_wide_char<Element<T>>()) {
    return make_text([&] { return utf8_of(std::begin(range), std::end(range)); });
  } else if constexpr (is_number<Element<T>>() && Has<Data, T>::value && !Has<KeyType, T>::value) {
    const auto count = static_cast<std::size_t>(std::size(range));
    return Numbers<Element<T>>{std::data(range), count < kElementLimit ? count : kElementLimit};
  } else {
    return encode_range(range);
  }
}

// Apart from to_wire(), so that the compiler does not walk through all this for each common type.
template <class T>
HYBRIDLOG_DETAIL_INLINE auto other_to_wire(const T& value) {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_null_pointer_v<Plain>) {
    return Scalar<Tag::Pointer, std::uint64_t>{0};
#ifdef __cpp_char8_t
  } else if constexpr (std::is_convertible_v<const T&, std::u8string_view>) {
    const std::u8string_view text = value;
    return Text(reinterpret_cast<const char*>(text.data()), text.size());
#endif
  } else if constexpr (is_short_float<Plain>() || is_torch_float<Plain>()) {
    return number_to_wire(static_cast<float>(value));
  } else if constexpr (is_torch_number<Plain>()) {
    return encode([&](Encoder& out) { add_torch_number(out, value); });
  } else if constexpr (Has<Adapted, Plain>::value) {
    return encode([&](Encoder& out) { Adapter<Plain>::write(out, value); });
  } else if constexpr (is_tensor<Plain>() || Has<StableTensor, Plain>::value) {
    static_assert(Has<Adapted, Plain>::value, "to log a tensor, #include <hybridlog/torch.h>");
    return Text("", 0);
  } else if constexpr (uses_format_as<Plain>()) {
    return encode([&](Encoder& out) { out.add(format_as(value)); });
  } else if constexpr (std::is_enum_v<Plain>) {
    if constexpr (has_own_operator<Plain>()) {
      return stream_to_text(value);
    } else if constexpr (Has<Formatted, Plain>::value) {
      return encode([&](Encoder& out) { Formatter<Plain>::write(out, value); });
    } else {
      return number_to_wire(+static_cast<std::underlying_type_t<Plain>>(value));
    }
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    if constexpr (Has<Streamed, Plain>::value) {
      return stream_to_text(value);
    } else {
      return make_text([&] { return std::string(static_cast<std::string_view>(value)); });
    }
  } else if constexpr (is_range<Plain>()) {
    return range_to_wire(value);
  } else if constexpr (has_own_operator<Plain>()) {
    return stream_to_text(value);
  } else {
    return encode([&](Encoder& out) { add_by_kind<Plain>(out, const_cast<const Plain&>(value)); });
  }
}

template <class T>
HYBRIDLOG_DETAIL_INLINE auto to_wire(const T& value) {
  using Plain = std::remove_cv_t<T>;
  if constexpr (is_number<Plain>()) {
    return number_to_wire<Plain>(value);
  } else if constexpr (std::is_pointer_v<Plain>) {
    return pointer_to_wire(value);
  } else if constexpr (std::is_same_v<Plain, std::string> ||
                       std::is_same_v<Plain, std::string_view>) {
    return Text(value.data(), value.size());
  } else if constexpr (std::is_same_v<std::remove_extent_t<Plain>, char>) {
    if constexpr (std::extent_v<Plain> == 0) {
      return pointer_to_wire(&value[0]);
    } else {
      const char* end = std::char_traits<char>::find(value, sizeof(Plain), '\0');
      return Text(value, end != nullptr ? static_cast<std::size_t>(end - value) : sizeof(Plain));
    }
  } else if constexpr (IsField<Plain>::value) {
    return Keyed<decltype(to_wire(value.value))>{{value.key.data(), value.key.size()},
                                                 to_wire(value.value)};
  } else {
    return other_to_wire(value);
  }
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_ARGUMENTS_H_
