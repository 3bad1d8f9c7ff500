// Any unwind table, over any registers and stack. The input gives a table's instructions, then
// damage to any of its bytes, and then the words of the registers and the stack.
#include <fuzzer/FuzzedDataProvider.h>

#include <array>

#include "../cpp/fake_library.h"
#include "../cpp/walked_frames.h"
#include "require.h"

namespace {

using namespace hybridlog::core;

FakeLibrary library;
std::array<Address, 128> words;

void write_table(FuzzedDataProvider& input) {
  UnwindTable table;
  table.function = input.ConsumeRandomLengthString(2048);
  table.common += input.ConsumeRandomLengthString(64);
  table.augmentation += input.ConsumeRandomLengthString(4);
  table.augmentation_data += input.ConsumeRandomLengthString(16);
  library.write(table);
  const auto damage = [&](char* start, char* end) {
    while (input.ConsumeBool())
      start[input.ConsumeIntegralInRange<long>(0, end - start - 1)] = input.ConsumeIntegral<char>();
  };
  damage(library.index(), library.index() + FakeLibrary::kIndexSize);
  damage(library.common_entry(), library.end());
}

// Mostly an address that lets the walk go on.
Address take_word(FuzzedDataProvider& input) {
  const auto near = input.ConsumeIntegral<std::uint8_t>();
  switch (input.ConsumeIntegralInRange(0, 3)) {
    case 0:
      return library.code(near);
    case 1:
      return address_of(&words[near % words.size()]);
    case 2:
      return address_of(library.end()) - near;
    default:
      return input.ConsumeIntegral<Address>();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  write_table(input);
  Registers registers;
  registers.pc = take_word(input);
  for (auto& value : registers.values) {
    if (input.ConsumeBool()) value = take_word(input);
  }
  if (registers.stack_pointer() == 0) registers.values[kStackPointer] = address_of(&words[32]);
  for (Address& word : words) word = input.remaining_bytes() != 0 ? take_word(input) : 0;

  static Libraries libraries;
  static NativeStack stack;
  const auto checked_walk = [&] {
    Frames frames = walk(stack, libraries);
    require(!frames.empty() && frames[0] == registers.pc, "a walk begins at the instruction");
    require(frames.size() <= 64, "a walk has at most 64 frames");
    return frames;
  };
  stack.use_in_place(registers, true);
  require(walk(stack, libraries).size() <= 64, "a walk that skips handlers ends too");
  stack.use_in_place(registers, false);
  checked_walk();
  stack.copy(registers);
  const Frames of_copy = checked_walk();
  words.fill(library.code(1));
  require(checked_walk() == of_copy, "the walk of a copy does not read the stack again");
  return 0;
}
