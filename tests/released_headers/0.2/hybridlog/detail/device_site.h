// How the core learns a call site in device code, where no initialiser can register one.
//
// The site's text has a place of its own beside the ring, so it cannot be dropped. Every thread
// that does not see it marked as sent writes the same bytes there, so none waits, and no record can
// come before it.
#ifndef HYBRIDLOG_DETAIL_DEVICE_SITE_H_
#define HYBRIDLOG_DETAIL_DEVICE_SITE_H_

#include <hybridlog/detail/device_ring.h>
#include <hybridlog/detail/placeholders.h>

namespace hybridlog::detail::gpu {
namespace {

// A constant. Of a long path it has the end, and of a long name the start.
struct CallSite {
  template <std::size_t FileSize, std::size_t FunctionSize>
  HYBRIDLOG_DETAIL_ANYWHERE constexpr CallSite(int its_level, const char (&path)[FileSize],
                                               int line, const char (&name)[FunctionSize],
                                               Format its_format)
      : level(its_level),
        format(its_format.text),
        format_size(static_cast<unsigned>(its_format.size)),
        file_size(FileSize > abi::device::kFileLimit ? abi::device::kFileLimit : FileSize - 1),
        file(path + (FileSize - 1 - file_size)),
        function(name),
        function_size(FunctionSize > abi::device::kFunctionLimit ? abi::device::kFunctionLimit
                                                                 : FunctionSize - 1),
        place((static_cast<Word>(level) << 32) | static_cast<Word>(line)),
        sizes((Word{function_size} << 32) | (Word{file_size} << 16) | format_size),
        key(abi::device::mix(abi::device::mix(0, place), sizes)) {
    for (unsigned at = 0; at < text_size(); ++at) key = abi::device::mix(key, text(at));
    key = abi::device::key_from(key);
  }

  HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE constexpr unsigned text_size() const {
    return format_size + file_size + function_size;
  }
  HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE constexpr Word text(unsigned at) const {
    const unsigned in_file = at - format_size;
    return static_cast<unsigned char>(
        at < format_size ? format[at]
                         : (in_file < file_size ? file[in_file] : function[in_file - file_size]));
  }

  int level;
  const char* format;
  unsigned format_size;
  unsigned file_size;
  const char* file;
  const char* function;
  unsigned function_size;
  Word place;
  Word sizes;
  Word key;
};

HYBRIDLOG_DETAIL_ON_DEVICE void send(abi::device::Definition& to, const CallSite& site) {
  store_for_host(to.key, site.key);
  store_for_host(to.place, site.place);
  store_for_host(to.sizes, site.sizes);
  Word word = 0;
  // Backwards, so that a word is full at its first byte.
  HYBRIDLOG_DETAIL_KEEP_LOOP
  for (unsigned at = site.text_size(); at-- != 0;) {
    word = (word << 8) | site.text(at);
    if (at % 8 == 0) store_for_host(to.text[at / 8], word);
  }
}

// kNoEntry if other sites have all those that it may take.
HYBRIDLOG_DETAIL_ON_DEVICE unsigned entry_of(const abi::device::Handle& handle,
                                             const CallSite& site) {
  using abi::device::kEntries;
  using abi::device::kSent;
  constexpr unsigned kTries = 128;
  const auto first = static_cast<unsigned>(site.key >> 32) % kEntries;
  HYBRIDLOG_DETAIL_KEEP_LOOP
  for (unsigned at = first; at != first + kTries; ++at) {
    Word& key = handle.state->keys[at % kEntries];
    // Acquire, twice: pairs with the release below, so the record's commit covers the text too.
    Word found = load_acquire(key);
    if (found == 0) found = replace_zero(key, site.key);
    if (found == 0 || found == site.key) {
      send(handle.ring->definitions[at % kEntries], site);
      store_release(key, site.key | kSent);
    } else if (found != (site.key | kSent)) {
      continue;
    }
    return at % kEntries;
  }
  return abi::device::kNoEntry;
}

}  // namespace
}  // namespace hybridlog::detail::gpu

#endif  // HYBRIDLOG_DETAIL_DEVICE_SITE_H_
