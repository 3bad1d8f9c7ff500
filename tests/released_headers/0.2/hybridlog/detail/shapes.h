// The kinds of value that Tag::Composite stands for. Like abi.h, this list only ever grows.
#ifndef HYBRIDLOG_DETAIL_SHAPES_H_
#define HYBRIDLOG_DETAIL_SHAPES_H_

#include <cstdint>

namespace hybridlog::abi {

// Each comment gives the composite's values, and then how it prints.
enum class Shape : std::uint8_t {
  Tuple = 1,  // the elements: (1, "a")
  Set,        // the elements: {1, 2}
  Map,        // keys and values in turn: {"a": 1}
  Variant,    // what it holds: variant(1)
  Joined,     // a String, and a Range whose elements it separates, with no quotes: a-b
  Complex,    // the real and the imaginary part: (1+2i)
  Duration,   // the count, and the unit as a String: 5ms
  None,       // nothing: None
  Symbol,     // a String, with no quotes. It stands where a number might, so any spec fits it
  Verbatim,   // a String, with no quotes. It may hold numbers, so only padding fits it
};

}  // namespace hybridlog::abi

#endif  // HYBRIDLOG_DETAIL_SHAPES_H_
