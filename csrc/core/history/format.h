// The bytes of rank<N>.history. docs/run-files.md describes them, and users have stored them:
// any change needs a new version, and the reader must go on taking the old one.
//
// All that was ever written is one run of segments, in which each byte has a position. The file
// holds two stretches of that run: what was kept of earlier attempts, and a ring with the newest.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hybridlog::core::history {

constexpr std::uint32_t kVersion = 1;
constexpr std::array<char, 16> kFileMagic{'H', 'Y', 'B', 'R', 'I', 'D', 'L', 'O',
                                          'G', 'H', 'I', 'S', 'T', 'O', 'R', 'Y'};
constexpr std::array<char, 4> kSegmentMagic{'\xF5', 'S', 'E', 'G'};
constexpr std::size_t kSegmentLimit = std::size_t{8} << 20;

// Fletcher's two sums over 32-bit words, the last filled up with zeros.
inline std::uint64_t checksum_of(std::string_view bytes) {
  // First the same sums over every fourth word, which the compiler can do side by side.
  constexpr std::size_t kLanes = 4;
  std::array<std::uint64_t, kLanes> sums{};
  std::array<std::uint64_t, kLanes> sums_of_sums{};
  std::size_t at = 0;
  for (; at + (4 * kLanes) <= bytes.size(); at += 4 * kLanes) {
    std::array<std::uint32_t, kLanes> words{};
    std::memcpy(words.data(), bytes.data() + at, sizeof(words));
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      sums[lane] += words[lane];
      sums_of_sums[lane] += sums[lane];
    }
  }
  std::uint64_t sum = 1;
  std::uint64_t sum_of_sums = at / 4;
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    sum += sums[lane];
    sum_of_sums += (kLanes * sums_of_sums[lane]) - (lane * sums[lane]);
  }
  const auto add = [&](std::size_t from, std::size_t size) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.data() + from, size);
    sum += word;
    sum_of_sums += sum;
  };
  for (; at + 4 <= bytes.size(); at += 4) add(at, 4);
  if (at != bytes.size()) add(at, bytes.size() - at);
  return (sum_of_sums * 0x9E3779B97F4A7C15U) + sum;
}

// The kept stretch follows it, and then the ring.
struct FileHeader {
  std::array<char, 16> magic = kFileMagic;
  std::uint64_t version = kVersion;
  std::uint64_t kept_size = 0;
  std::uint64_t ring_size = 0;
  std::uint64_t first = 0;     // the position at which the kept stretch ends and the ring began
  std::uint64_t end = 0;       // the position after the newest segment
  std::uint64_t checksum = 0;  // of all before it

  std::uint64_t own_checksum() const {
    return checksum_of({reinterpret_cast<const char*>(this), offsetof(FileHeader, checksum)});
  }
  bool is_sound() const {
    constexpr std::uint64_t kHuge = std::uint64_t{1} << 60;
    return magic == kFileMagic && version == kVersion && checksum == own_checksum() &&
           ring_size != 0 && ring_size < kHuge && kept_size <= first && first <= end && end < kHuge;
  }

  // The oldest position that the ring still holds.
  std::uint64_t ring_begin() const { return end - std::min(end - first, ring_size); }
  // For a position in either stretch.
  std::uint64_t offset_of(std::uint64_t position) const {
    const std::uint64_t ring = sizeof(FileHeader) + kept_size;
    return position < first ? ring - (first - position) : ring + ((position - first) % ring_size);
  }
};

// One write of one process. Whole entries follow it. It never straddles the ring's end.
struct SegmentHeader {
  std::array<char, 4> magic = kSegmentMagic;
  std::uint32_t size = 0;      // header included
  std::uint64_t checksum = 0;  // of all after it, to the segment's end
  std::uint64_t position = 0;
  std::uint64_t writer = 0;  // ids mean something only among one writer's segments
  std::uint64_t gap = 0;     // the bytes left unused before it, at the ring's end
};
constexpr std::size_t kChecksummedFrom = offsetof(SegmentHeader, position);

// Values, tagged as in a ring, follow a definition's header and a record's.
struct EntryHeader {
  std::uint32_t size;  // header included
  std::uint32_t kind;  // one of the three below, or for a record the id of its site
};

// The writer begins its definitions anew, with a site.
constexpr std::uint32_t kForget = 0;
// Int level, String level name, String logger, String file, Int line, String function, and String
// format. A site with no format has records that were formatted already.
constexpr std::uint32_t kSite = 1;
// String host, Int pid, UInt thread, String thread name, Int bits in the mantissa of a long double,
// and the fields of the context.
constexpr std::uint32_t kSource = 2;
constexpr std::uint32_t kFirstId = 16;

// A definition may be given again, unchanged.
struct DefinitionHeader {
  EntryHeader entry;
  std::uint32_t id;
};

// The values are the call's arguments and fields. Where the site has no format, they are String
// message, String exception, String stack, and the fields.
struct __attribute__((packed)) RecordHeader {
  EntryHeader entry;
  std::uint32_t source;
  std::int64_t time;  // nanoseconds since 1970
};

static_assert(sizeof(FileHeader) == 64 && sizeof(SegmentHeader) == 40 &&
              sizeof(DefinitionHeader) == 12 && sizeof(RecordHeader) == 20);
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

}  // namespace hybridlog::core::history
