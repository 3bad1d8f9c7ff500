#include "core/sampling/native_outline.h"

#include <algorithm>

#include "core/format/numbers.h"
#include "core/sampling/hash.h"

namespace hybridlog::core {
namespace {

constexpr int kMostFrames = 100;
constexpr Address kWord = sizeof(Address);
constexpr Address kPastEnd = 2048;  // the frame that holds `end` keeps its return address there
constexpr Address kSearchedForDriver = 24 << 10;
constexpr Address kSearchedInCLibrary = 1024;
constexpr int kMostTries = 24;

}  // namespace

void NativeOutline::read_sleeping(const Registers& registers, Address end) {
  renew_libraries(lacks_library_ ? kSecond : usual_lifetime());
  const Address start = registers.stack_pointer();
  stack_.copy(registers, end - start + kPastEnd);
  if (walk(registers, end) || count_ != 1) return;
  // The kernel does not tell the frame pointer, which some C libraries' rules need.
  const auto innermost = frames_[0];
  for (Address slot = start + kWord; slot < start + kSearchedInCLibrary; slot += kWord) {
    const Address callers_frame = stack_.load(slot - kWord).value_or(0);
    frames_[0] = innermost;
    count_ = 1;
    if (slot < callers_frame && callers_frame < end + kPastEnd &&
        walk_from_return_address(slot, end)) {
      return;
    }
  }
  count_ = 1;
}

// A return address in the driver may be left over from an earlier call. If a whole chain of callers
// leads from it to the present Python frame, it very likely is not.
bool NativeOutline::read_in_driver(Address end) {
  renew_libraries(usual_lifetime());
  if (driver_.first == driver_.second || end < kSearchedForDriver) return false;
  Registers bottom;
  bottom.values[Registers::kStackPointer] = end - kSearchedForDriver;
  stack_.copy(bottom, kSearchedForDriver + kPastEnd);
  int tries = 0;
  for (Address slot = end & ~(kWord - 1); slot > bottom.stack_pointer() && tries < kMostTries;
       slot -= kWord) {
    const Address word = stack_.load(slot).value_or(0);
    if (word < driver_.first || word >= driver_.second) continue;
    count_ = 0;
    if (walk_from_return_address(slot, end)) return true;
    ++tries;
  }
  return false;
}

bool NativeOutline::is_in_driver() const {
  return std::any_of(frames_.begin(), frames_.begin() + count_, [this](const auto& frame) {
    return frame.second >= driver_.first && frame.second < driver_.second;
  });
}

void NativeOutline::append_json(Buffer& out) {
  const auto append_each = [&](const auto& append) {
    for (std::size_t i = 0; i < count_; ++i) {
      if (i != 0) out.append(',');
      append(i, *frames_[i].first, frames_[i].second);
    }
  };
  out.append(R"(,"native":[)");
  append_each([&](std::size_t index, const Library& library, Address place) {
    out.append('[');
    append_decimal(out, index);
    out.append(',');
    append_decimal(out, place - library.bias);
    out.append(']');
  });
  out.append(R"(],"libraries":[)");
  append_each([&](std::size_t, const Library& library, Address) { library.append_json(out); });
  out.append(']');
  if (has_gpu()) out.append(R"(,"has_gpu":true)");
}

// The list takes milliseconds to read, and a program loads most of its libraries as it starts.
Nanoseconds NativeOutline::usual_lifetime() const {
  return std::clamp((libraries_read_at_ - began_at_) / 2, 10 * kSecond, 120 * kSecond);
}

void NativeOutline::renew_libraries(Nanoseconds oldest) {
  count_ = 0;
  if (libraries_ && monotonic_now() - libraries_read_at_ < oldest) return;
  libraries_.emplace(maps_.get_or_open(Libraries::kMaps, O_RDONLY));
  libraries_read_at_ = monotonic_now();
  lacks_library_ = false;
  for (Code& code : known_) code.place = 0;
  driver_ = libraries_->code_of("/libcuda.so");
  if (driver_.first == 0) driver_ = libraries_->code_of("/libamdhip64.so");
}

const NativeOutline::Code& NativeOutline::code_at(Address place) {
  Code& code = known_[(mix(place) >> 32) % known_.size()];
  if (code.place != place || place == 0) {
    code = {place, libraries_ ? libraries_->find(place) : nullptr, std::nullopt};
    if (code.library != nullptr) code.rules = find_frame_rules(code.library->frame_index, place);
  }
  return code;
}

// Adds to the frames. True if it gets as far as `end`.
bool NativeOutline::walk(Registers frame, Address end) {
  for (int depth = 0; depth < kMostFrames; ++depth) {
    const Code& code = code_at(frame.place());
    lacks_library_ |= code.library == nullptr;
    if (code.library == nullptr) return false;
    if (count_ < frames_.size() && (count_ == 0 || frames_[count_ - 1].first != code.library))
      frames_[count_++] = {code.library, code.place};
    const auto caller = code.rules ? stack_.caller_of(frame, *code.rules) : std::nullopt;
    if (!caller) return false;
    if (end < caller->stack_pointer()) return true;
    frame = *caller;
  }
  return false;
}

// On x86-64 a call leaves its return address just below the caller's frame, and the callee saves
// the frame pointer just below that.
bool NativeOutline::walk_from_return_address([[maybe_unused]] Address slot,
                                             [[maybe_unused]] Address end) {
#if defined(__x86_64__)
  constexpr std::size_t kFramePointer = 6;
  Registers caller;
  caller.pc = stack_.load(slot).value_or(0);
  caller.is_interrupted = false;
  caller.values[Registers::kStackPointer] = slot + kWord;
  caller.values[kFramePointer] = stack_.load(slot - kWord);
  return walk(caller, end);
#else
  return false;
#endif
}

}  // namespace hybridlog::core
