// UTF-16 and UTF-32 as UTF-8. A wchar_t is the one or the other, by its size.
#ifndef HYBRIDLOG_DETAIL_WIDE_TEXT_H_
#define HYBRIDLOG_DETAIL_WIDE_TEXT_H_

#include <hybridlog/detail/abi.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace hybridlog::detail {
namespace {

// What is no character becomes U+FFFD.
template <class Iterator, class End>
auto utf8_of(Iterator at, const End& end) {
  std::string text;
  while (at != end && text.size() <= abi::kMessageLimit) {
    auto code = static_cast<std::uint32_t>(*at);
    ++at;
    if (sizeof(*at) == 2 && code >> 10 == 0x36 && at != end &&
        static_cast<std::uint32_t>(*at) >> 10 == 0x37) {
      code = 0x10000 + ((code & 0x3FF) << 10) + (static_cast<std::uint32_t>(*at) & 0x3FF);
      ++at;
    }
    if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) code = 0xFFFD;
    int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text += static_cast<char>((more == 0 ? 0U : 0xFF80U >> more) | (code >> (6 * more)));
    while (more-- > 0) text += static_cast<char>(0x80 | ((code >> (6 * more)) & 0x3F));
  }
  return text;
}

template <class Wide>
std::string utf8_until_zero(const Wide* text, std::size_t most = abi::kMessageLimit + 1) {
  std::size_t size = 0;
  while (size < most && text[size] != 0) ++size;
  return utf8_of(text, text + size);
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_WIDE_TEXT_H_
