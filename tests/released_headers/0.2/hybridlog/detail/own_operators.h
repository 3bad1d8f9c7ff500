// Tells an operator<< that was written for a type from one that merely takes it.
//
// The way to tell is to stream into a class that brings a rival operator, and to see which wins.
#ifndef HYBRIDLOG_DETAIL_OWN_OPERATORS_H_
#define HYBRIDLOG_DETAIL_OWN_OPERATORS_H_

#include <hybridlog/detail/kinds.h>

#include <ostream>
#include <type_traits>
#include <utility>

namespace c10 {
class MessageLogger;
}

namespace hybridlog::detail {

struct RivalWon {};

// With a ConvertedFrom<T>, it ties with an operator that T reaches by a conversion of its own. With
// a const T&, it ties with an operator for just that type, and beats templates.
template <class Parameter>
struct Rival : std::ostream {
  friend RivalWon operator<<(std::ostream& /*out*/, Parameter /*value*/) { return {}; }
};

// Beats every conversion, and ties with a template that takes any stream, as the standard's do.
struct TemplateRival : std::ostream {
  template <class T>
  friend RivalWon operator<<(std::ostream& /*out*/, const T& /*value*/) {
    return {};
  }
};

// Ties only with a template whose stream can be of any class.
struct OwnStreamRival : std::ostream {
  template <class T>
  friend RivalWon operator<<(OwnStreamRival& /*out*/, const T& /*value*/) {
    return {};
  }
};

template <class T>
struct ConvertedFrom {
  ConvertedFrom(const T& /*value*/) {}
};

namespace {

template <class Stream, class T>
using Winner = decltype(std::declval<Stream&>() << std::declval<const T&>());

template <class T>
using Streamed = Winner<std::ostream, T>;
template <class T>
using AgainstConversion = Winner<Rival<ConvertedFrom<T>>, T>;
template <class T>
using AgainstTemplate = Winner<TemplateRival, T>;
template <class T>
using AgainstExact = Winner<Rival<const T&>, T>;

template <template <class> class Contest, class T, class = void>
struct RivalWins : std::false_type {};
template <template <class> class Contest, class T>
struct RivalWins<Contest, T, std::enable_if_t<std::is_same_v<Contest<T>, RivalWon>>>
    : std::true_type {};

// torch has an operator<< for each of its containers, whatever it holds. Its logging header, which
// defines MessageLogger, adds some for the standard containers and std::pair.
template <class T>
using TorchLogging = decltype(sizeof(std::conditional_t<true, c10::MessageLogger, T>));
template <class T>
using ArrayRefLike = decltype(std::declval<const T&>().equals(std::declval<const T&>()),
                              std::declval<const T&>().vec());
template <class T>
using SmallVectorLike = decltype(std::declval<const T&>().capacity_in_bytes());
template <class T>
using AllocatorType = typename T::allocator_type;

template <class T>
struct TorchStreamsStd : std::false_type {};
template <template <class...> class Template, class... Types>
struct TorchStreamsStd<Template<Types...>>
    : std::bool_constant<Has<TorchLogging, Template<Types...>>::value &&
                         Has<AllocatorType, Template<Types...>>::value> {};
template <class First, class Second>
struct TorchStreamsStd<std::pair<First, Second>> : Has<TorchLogging, std::pair<First, Second>> {};

template <class T>
constexpr bool has_own_operator() {
  if constexpr (std::is_enum_v<T>) {  // an unscoped one streams as an int
    return !RivalWins<AgainstTemplate, T>::value;
  } else if constexpr (!Has<Streamed, T>::value) {
    return false;
  } else if constexpr (Has<StdComplex, T>::value || Has<StdDuration, T>::value) {
    return Has<AgainstTemplate, T>::value && !RivalWins<AgainstTemplate, T>::value;
  } else if constexpr (TorchStreamsStd<T>::value || Has<ArrayRefLike, T>::value ||
                       Has<SmallVectorLike, T>::value) {
    return !RivalWins<AgainstExact, T>::value;
  } else {
    return Has<AgainstConversion, T>::value && !RivalWins<AgainstConversion, T>::value;
  }
}

// A container of plain elements prints as a list even if it has an operator<<. For any others, such
// as optionals, its operator<< is taken to know best.
template <class T>
constexpr bool is_plain() {
  if constexpr (is_number<T>() || std::is_enum_v<T> || Has<Streamed, T>::value) {
    return true;
  } else if constexpr (Has<Element, T>::value) {
    if constexpr (!std::is_same_v<Element<T>, T>) return is_plain<Element<T>>();
  }
  return false;
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_OWN_OPERATORS_H_
