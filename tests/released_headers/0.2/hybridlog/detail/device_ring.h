// What a kernel and the core share. Like abi.h, it only ever grows, and a layout test pins it.
//
// A device has one ring, in host memory that the device can write. Its threads take numbered
// tickets from a counter in their own memory, and each ticket stands for one slot. The core only
// reads memory, so it needs no CUDA call and does not depend on the kernel's end. It trusts nothing
// that it reads there, since a faulty kernel can write anywhere.
#ifndef HYBRIDLOG_DETAIL_DEVICE_RING_H_
#define HYBRIDLOG_DETAIL_DEVICE_RING_H_

#include <hybridlog/detail/abi.h>

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's functions
namespace hybridlog::abi::device {

using Word = std::uint64_t;

constexpr Word kSlots = 32768;
// Far from 0, so that memory which a kernel has zeroed does not look like a fresh ring.
constexpr Word kFirstTicket = Word{1} << 32;

// The words of a slot, after which come its values.
enum Column : std::uint8_t {
  kCheck,     // mix() of the site's key, the ticket, and every later word that is in use
  kTime,      // the device's, in nanoseconds
  kLaunched,  // as in the handle
  kOrigin,    // the logger << 32 | the lane << 16 | the site's entry
  kBlock,
  kKinds,  // four bits for each word of the values, from the lowest
  kValues,
};
constexpr unsigned kValueWords = 16;

// A Float is the low half of its word. A Dim3 takes two: y << 32 | x, and z.
enum class Kind : std::uint8_t { None, Bool, Char, Int, UInt, Float, Double, Pointer, Dim3 };

// Call sites get their entries as they first log, by their keys.
constexpr unsigned kEntries = 2048;
constexpr unsigned kNoEntry = kEntries;
constexpr Word kSent = 1;  // added to a key in State::keys once the entry is whole

constexpr unsigned kFormatLimit = 512;
constexpr unsigned kFileLimit = 384;
constexpr unsigned kFunctionLimit = 104;

struct Definition {
  Word key;    // mix() of the next two and of each byte of the text, through key_from()
  Word place;  // the level << 32 | the line
  Word sizes;  // the function's << 32 | the file's << 16 | the format's
  Word text[(kFormatLimit + kFileLimit + kFunctionLimit) / 8];  // format, file, function
};

// Why a thread got no slot.
enum Miss : std::uint8_t { kFull, kBadState, kMisses };
// Where State::misses start, so that garbage there is not taken for a count.
constexpr Word kNoMisses = Word{0xA5C3} << 48;

struct Ring {
  // The host's. It has finished with every ticket below this one, which is sealed.
  alignas(128) Word tail;
  // The rest is the device's. These are the counts of State::misses, sealed.
  alignas(128) Word misses[kMisses];
  // The slot's ticket << 1, plus 1 once the slot is whole.
  alignas(128) Word marks[kSlots];
  // By column, so that the threads of a warp write next to each other.
  Word words[kValues + kValueWords][kSlots];
  Definition definitions[kEntries];
};

// In the device's own memory.
struct State {
  Word admitted;  // counts as `head` does, and for a moment also the threads that find no room
  Word head;      // the next ticket
  Word tail;      // the newest that a thread has read from the ring
  Word misses[kMisses];
  Word keys[kEntries];
};

// All zero if the device cannot log.
struct Handle {
  Ring* ring;  // as the device addresses it
  State* state;
  Word launched;  // the core's clock, as the handle was made
  std::uint32_t logger;
  std::uint32_t levels;  // bit n is set if level 5n is on
};

enum class Mapping : std::uint8_t { Kept, Lost, Unknown };

// The CUDA calls that the core needs, made by the library that asks for a handle. The core keeps
// no pointer to them.
struct Runtime {
  std::uint32_t version;
  std::int32_t device;
  Mapping (*look_up)(const Ring* ring);
  // Maps the ring, gives the device a copy of the state, and sets the handle's two addresses.
  // Returns null, or else the error's name.
  const char* (*connect)(Ring* ring, const State* state, Handle* handle);
};

// For a given hash, no two words give the same result.
static HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE constexpr Word mix(Word hash, Word word) {
  const Word product = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return product ^ (product >> 32);
}

// Never 0, and without kSent.
static HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE constexpr Word key_from(Word hash) {
  return (hash << 2) | 2;
}

// A number of 48 bits with its own check. Sealed numbers compare as the numbers do.
static HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE constexpr Word seal(Word number) {
  return (number << 16) | (mix(1, number) >> 48);
}
static HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE constexpr Word unseal(Word sealed,
                                                                               Word otherwise) {
  return seal(sealed >> 16) == sealed ? sealed >> 16 : otherwise;
}

}  // namespace hybridlog::abi::device
// NOLINTEND(modernize-avoid-c-arrays)

#endif  // HYBRIDLOG_DETAIL_DEVICE_RING_H_
