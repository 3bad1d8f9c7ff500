// The stream of HYBRIDLOG_STREAM, which describes a tensor where torch would print its data.
//
// For that, each << has to return a RecordStream and no plain std::ostream, so the operators here
// stand in for the usual ones. They step aside where the caller may see a better one than they do.
#ifndef HYBRIDLOG_DETAIL_RECORD_STREAM_H_
#define HYBRIDLOG_DETAIL_RECORD_STREAM_H_

#include <hybridlog/detail/kinds.h>
#include <hybridlog/detail/own_operators.h>

#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace hybridlog::detail {
namespace {

// Operators that are added to this namespace are found only for a RecordStream.
namespace streaming {
struct Tag {};
}  // namespace streaming

// <hybridlog/torch.h> specialises this, with a static `write(stream, value)`.
template <class T, class = void>
struct Description {};
template <class T>
using Described = decltype(&Description<T>::write);

template <class T>
using Bare = std::remove_cv_t<std::remove_reference_t<T>>;

template <class T>
void stream_plainly(std::ostream& out, T&& value) {
  if constexpr (Has<Described, Bare<T>>::value) {
    Description<Bare<T>>::write(out, value);
  } else {
    out << std::forward<T>(value);
  }
}

template <class T>
using AgainstOwnStream = Winner<OwnStreamRival, T>;

// Numbers, C strings, void pointers and manipulators: nobody else has a say in these.
template <class T>
constexpr bool is_built_in() {
  using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
  return std::is_arithmetic_v<T> || std::is_null_pointer_v<T> || std::is_same_v<Target, char> ||
         std::is_void_v<Target> || std::is_same_v<Target, std::ios_base&(std::ios_base&)>;
}

// The second as std::setw() returns.
template <class T>
constexpr bool is_std_text_or_manipulator() {
  return std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view> ||
         std::conjunction_v<Has<OfStd, T>, std::is_aggregate<T>, std::negation<Has<Element, T>>>;
}

// Whether the operator<< in sight from here is the one that the caller would get.
template <class T>
constexpr bool is_settled() {
  if constexpr (Has<Described, T>::value) {
    return true;
  } else if constexpr (!(std::is_class_v<T> || std::is_enum_v<T>) || !Has<Streamed, T>::value ||
                       !Has<AgainstOwnStream, T>::value) {
    return false;
  } else {
    // An operator for just this type ties with the rival. The caller could outbid a template, or
    // one for a base class.
    return std::is_same_v<Streamed<T>, std::ostream&> &&
           (!Has<AgainstExact, T>::value || is_std_text_or_manipulator<T>());
  }
}

// Whether it streams only by a conversion, as an unscoped enum or an atomic does.
template <class T>
constexpr bool is_converted() {
  if constexpr (is_built_in<std::decay_t<T>>() || !Has<Streamed, T>::value ||
                !Has<AgainstOwnStream, T>::value || is_settled<T>()) {
    return false;
  } else {
    return RivalWins<AgainstTemplate, T>::value;
  }
}

struct RecordStream : std::ostream, streaming::Tag {
  using std::ostream::ostream;

  template <class T,
            std::enable_if_t<is_built_in<T>() || (std::is_enum_v<T> && is_settled<T>()), int> = 0>
  friend RecordStream& operator<<(RecordStream& out, T value) {
    stream_plainly(out, value);
    return out;
  }
  template <class T, std::enable_if_t<std::is_class_v<Bare<T>> && is_settled<Bare<T>>(), int> = 0>
  friend RecordStream& operator<<(RecordStream& out, T&& value) {
    stream_plainly(out, std::forward<T>(value));
    return out;
  }
  // As they take the base class, these two lose to any that was written for T. Being friends, they
  // are found only for a RecordStream.
  template <class T, std::enable_if_t<std::is_enum_v<T> && is_converted<T>(), int> = 0>
  friend RecordStream& operator<<(std::ostream& out, T value) {
    stream_plainly(out, value);
    return static_cast<RecordStream&>(out);
  }
  template <class T, std::enable_if_t<!std::is_enum_v<T> && is_converted<T>(), int> = 0>
  friend RecordStream& operator<<(std::ostream& out, const T& value) {
    stream_plainly(out, value);
    return static_cast<RecordStream&>(out);
  }
  template <class = void>
  friend RecordStream& operator<<(RecordStream& out, std::ostream& (*manipulate)(std::ostream&)) {
    manipulate(out);
    return out;
  }
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_RECORD_STREAM_H_
