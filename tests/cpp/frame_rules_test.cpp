// The unwinder against tables and stacks that are written by hand.
#include "core/stacks/frame_rules.h"

#include <gtest/gtest.h>

#include <array>

#include "fake_library.h"
#include "walked_frames.h"

namespace hybridlog::core {
namespace {

using namespace std::string_literals;

// "cfa=sp+8 ra=[cfa-8]": each rule that changes something. Brackets are a load.
std::string describe(const std::optional<FrameRules>& rules) {
  if (!rules) return "none";
  const auto name = [](std::uint64_t number) {
    if (number == Rule::kFrame) return "cfa"s;
    if (number == kStackPointer) return "sp"s;
    return number == kReturnAddress ? "ra"s : "r" + std::to_string(number);
  };
  const auto value = [&](const Rule& rule) {
    if (rule.base == Rule::kUnknown) return "?"s;
    const std::string sum =
        name(rule.base) + (rule.offset < 0 ? "" : "+") + std::to_string(rule.offset);
    return rule.loads ? "[" + sum + "]" : sum;
  };
  std::string text = "cfa=" + value(rules->frame);
  for (std::size_t number = 0; number < Registers::kCount; ++number) {
    const Rule& rule = rules->registers[number];
    if (rule.base != Rule::kUnchanged) text += " " + name(number) + "=" + value(rule);
  }
  return text;
}

const std::string kAtEntry = "cfa=sp+8 ra=[cfa-8]";

class UnwindRules : public testing::Test {
 protected:
  std::optional<FrameRules> find(Address offset) const {
    return find_frame_rules(address_of(library_.index()), library_.code(offset));
  }
  std::string at(Address offset) const { return describe(find(offset)); }
  std::string after(const std::string& instructions) {
    library_.write({instructions});
    return at(0);
  }

  FakeLibrary library_;
};

TEST_F(UnwindRules, HoldForTheirFunctionAlone) {
  library_.write({});
  EXPECT_EQ(at(-1), "none");
  EXPECT_EQ(at(0), kAtEntry);
  EXPECT_EQ(at(FakeLibrary::kFunctionSize - 1), kAtEntry);
  EXPECT_EQ(at(FakeLibrary::kFunctionSize), "none");
}

TEST_F(UnwindRules, ChangeAtTheAddressThatEachKindOfAdvanceReaches) {
  // Each advance is followed by a def_cfa_offset.
  library_.write(
      {"\x41\x0E\x10"
       "\x02\xF0\x0E\x18"
       "\x03\x00\x01\x0E\x20"
       "\x04\x00\x00\x01\x00\x0E\x28"s});
  int size = 8;
  for (const Address change : {0x1, 0xF1, 0x1F1, 0x101F1}) {
    EXPECT_EQ(at(change - 1), "cfa=sp+" + std::to_string(size) + " ra=[cfa-8]");
    size += 8;
    EXPECT_EQ(at(change), "cfa=sp+" + std::to_string(size) + " ra=[cfa-8]");
  }
}

TEST_F(UnwindRules, AdvanceInUnitsOfCode) {
  UnwindTable table{"\x42\x0E\x10"};
  table.code_unit = 4;
  library_.write(table);
  EXPECT_EQ(at(7), kAtEntry);
  EXPECT_EQ(at(8), "cfa=sp+16 ra=[cfa-8]");
}

TEST_F(UnwindRules, DefineTheFrameInEachWay) {
  EXPECT_EQ(after("\x0C\x06\x10"), "cfa=r6+16 ra=[cfa-8]");           // def_cfa
  EXPECT_EQ(after("\x12\x06\x7D"), "cfa=r6+24 ra=[cfa-8]");           // def_cfa_sf
  EXPECT_EQ(after("\x0D\x06"), "cfa=r6+8 ra=[cfa-8]");                // def_cfa_register
  EXPECT_EQ(after("\x0E\xE5\x8E\x26"), "cfa=sp+624485 ra=[cfa-8]");   // def_cfa_offset
  EXPECT_EQ(after("\x13\x80\x7F"), "cfa=sp+1024 ra=[cfa-8]");         // def_cfa_offset_sf
  EXPECT_EQ(after("\x0F\x02\x76\x10"), "cfa=r6+16 ra=[cfa-8]");       // def_cfa_expression
  EXPECT_EQ(after("\x0F\x03\x76\x78\x06"), "cfa=[r6-8] ra=[cfa-8]");  // with a deref
}

TEST_F(UnwindRules, FindARegisterInEachWay) {
  EXPECT_EQ(after("\x83\x02"), "cfa=sp+8 r3=[cfa-16] ra=[cfa-8]");             // offset
  EXPECT_EQ(after("\x05\x03\x02"), "cfa=sp+8 r3=[cfa-16] ra=[cfa-8]");         // offset_extended
  EXPECT_EQ(after("\x11\x03\x7E"), "cfa=sp+8 r3=[cfa+16] ra=[cfa-8]");         // offset_extended_sf
  EXPECT_EQ(after("\x14\x03\x02"), "cfa=sp+8 r3=cfa-16 ra=[cfa-8]");           // val_offset
  EXPECT_EQ(after("\x15\x03\x7E"), "cfa=sp+8 r3=cfa+16 ra=[cfa-8]");           // val_offset_sf
  EXPECT_EQ(after("\x09\x03\x05"), "cfa=sp+8 r3=r5+0 ra=[cfa-8]");             // register
  EXPECT_EQ(after("\x10\x03\x02\x76\x70"), "cfa=sp+8 r3=[r6-16] ra=[cfa-8]");  // expression
  EXPECT_EQ(after("\x16\x03\x02\x76\x70"), "cfa=sp+8 r3=r6-16 ra=[cfa-8]");    // val_expression
  EXPECT_EQ(after("\x07\x10"), "cfa=sp+8 ra=?");                               // undefined
  EXPECT_EQ(after("\x08\x10"), "cfa=sp+8");                                    // same_value
}

TEST_F(UnwindRules, RestoreARegisterToWhatTheCommonEntrySays) {
  EXPECT_EQ(after("\x90\x05\x83\x02\xD0"), "cfa=sp+8 r3=[cfa-16] ra=[cfa-8]");
  EXPECT_EQ(after("\x90\x05\x83\x02\x06\x03"), "cfa=sp+8 ra=[cfa-40]");
}

TEST_F(UnwindRules, RestoreRememberedStatesInReverseOrder) {
  library_.write(
      {"\x0A\x0E\x10\x83\x02"
       "\x0A\x0E\x18\x86\x03"
       "\x41\x0B"
       "\x41\x0B"});
  EXPECT_EQ(at(0), "cfa=sp+24 r3=[cfa-16] r6=[cfa-24] ra=[cfa-8]");
  EXPECT_EQ(at(1), "cfa=sp+16 r3=[cfa-16] ra=[cfa-8]");
  EXPECT_EQ(at(2), kAtEntry);
}

TEST_F(UnwindRules, SkipWhatAWalkDoesNotNeed) {
  // nop, negate_ra_state, args_size, and the offset and restore of a vector register.
  EXPECT_EQ(after("\x00\x2D\x2E\x90\x01\x05\x48\x02\x06\x48\x0E\x10"s), "cfa=sp+16 ra=[cfa-8]");
}

TEST_F(UnwindRules, LeaveUnknownWhatALongerExpressionGives) {
  EXPECT_EQ(after("\x10\x03\x04\x76\x08\x33\x24\x0E\x10"), "cfa=sp+16 r3=? ra=[cfa-8]");
  EXPECT_EQ(after("\x0F\x03\x76\x08\x1F"), "cfa=? ra=[cfa-8]");
}

TEST_F(UnwindRules, ReadPastAPersonalityAndMarkASignalFrame) {
  UnwindTable table;
  table.augmentation = "zPLR";
  table.augmentation_data = "\x9B\x01\x02\x03\x04\x03\x1B";
  library_.write(table);
  ASSERT_EQ(at(0), kAtEntry);
  EXPECT_FALSE(find(0)->is_signal_frame);
  table.augmentation += "S";
  library_.write(table);
  ASSERT_EQ(at(0), kAtEntry);
  EXPECT_TRUE(find(0)->is_signal_frame);
}

TEST_F(UnwindRules, AreNoneAfterADamagedInstruction) {
  EXPECT_EQ(after("\x3F\x03"), "none");  // there is no such instruction
  EXPECT_EQ(after("\x0C\x06"), "none");  // an operand is missing
  EXPECT_EQ(after("\x0E" + std::string(20, '\x80') + '\1'), "none");  // a number is too long
  EXPECT_EQ(after("\x0F\x7F\x76\x08"), "none");        // an expression passes the end
  EXPECT_EQ(after("\x0B"), "none");                    // no state is remembered
  EXPECT_EQ(after(std::string(100, '\x0A')), "none");  // too many are
}

TEST_F(UnwindRules, AreNoneIfAHeaderIsDamaged) {
  const auto with = [&](char* (FakeLibrary::*part)() const, int offset, std::uint32_t word) {
    library_.write({});
    std::memcpy((library_.*part)() + offset, &word, sizeof(word));
    return at(0);
  };
  EXPECT_EQ(with(&FakeLibrary::index, 0, 0x3B031B02), "none");  // its version
  EXPECT_EQ(with(&FakeLibrary::index, 8, 0), "none");           // its count
  EXPECT_EQ(with(&FakeLibrary::index, 16, 0x18000), "none");    // the entry's place
  EXPECT_EQ(with(&FakeLibrary::function_entry, 0, 0), "none");  // its size
  EXPECT_EQ(with(&FakeLibrary::function_entry, 0, UINT32_MAX), "none");
  EXPECT_EQ(with(&FakeLibrary::function_entry, 4, 4), "none");  // it is its own CIE
  EXPECT_EQ(with(&FakeLibrary::common_entry, 0, 6), "none");    // its size
  EXPECT_EQ(with(&FakeLibrary::common_entry, 4, 1), "none");    // its id
}

TEST_F(UnwindRules, AreNoneIfAnyOfTheTableCannotBeRead) {
  for (const Address index : {Address{0}, address_of(library_.end()), UINTPTR_MAX})
    EXPECT_EQ(describe(find_frame_rules(index, library_.code(0))), "none");
  for (std::size_t cut = 1; cut <= 21; ++cut) {
    library_.write({"\x0E\x10\x0E\x18"}, cut);
    EXPECT_EQ(at(0), "none") << cut;
  }
}

class UnwindWalk : public testing::Test {
 protected:
  UnwindWalk() {
    library_.write({});
    registers_.pc = library_.code(0);
    registers_.values[kStackPointer] = address_of(&words_[kTop]);
  }

  // The words from the stack pointer up. Zeros follow them.
  void set_stack(const Frames& words) { std::copy(words.begin(), words.end(), &words_[kTop]); }
  Address code(Address offset) const { return library_.code(offset); }

  // A walk in place and one of a copy must agree.
  Frames frames(Address end = 0) const {
    Libraries libraries;
    NativeStack stack;
    stack.copy(registers_);
    const Frames of_copy = walk(stack, libraries, end);
    stack.use_in_place(registers_, false);
    EXPECT_EQ(walk(stack, libraries, end), of_copy);
    return of_copy;
  }

  static constexpr std::size_t kTop = 16;
  FakeLibrary library_;
  Registers registers_;
  std::array<Address, 256> words_{};
};

TEST_F(UnwindWalk, GivesAnAddressInsideEachCall) {
  set_stack({code(10), code(FakeLibrary::kFunctionSize), code(30)});
  EXPECT_EQ(frames(), (Frames{code(0), code(9), code(FakeLibrary::kFunctionSize - 1), code(29)}));
}

TEST_F(UnwindWalk, StopsBeforeTheFrameThatHoldsTheGivenAddress) {
  set_stack({code(10), code(20), code(30)});
  EXPECT_EQ(frames(address_of(&words_[kTop + 2])), (Frames{code(0), code(9)}));
}

TEST_F(UnwindWalk, StopsAfter64Frames) {
  set_stack(Frames(200, code(1)));
  EXPECT_EQ(frames(), Frames(64, code(0)));
}

TEST_F(UnwindWalk, FindsARegisterThatWasJustPopped) {
  // In the first byte the frame pointer lies below the stack pointer. Later the frame depends on
  // it.
  library_.write({"\x86\x02\x41\xC6\x0C\x06\x08"});
  words_[kTop - 1] = address_of(&words_[kTop + 2]);
  set_stack({code(10), 0, 0x1234});
  EXPECT_EQ(frames(), (Frames{code(0), code(9), 0x1233}));
}

TEST_F(UnwindWalk, EndsAtAReturnAddressThatIsNoCode) {
  set_stack({0x1234, code(10)});
  EXPECT_EQ(frames(), (Frames{code(0), 0x1233}));
}

TEST_F(UnwindWalk, EndsAtADamagedTable) {
  library_.write({"\x4F\x3F\x03"});
  set_stack({code(10), code(20), code(5)});
  EXPECT_EQ(frames(), (Frames{code(0), code(9), code(19)}));
}

TEST_F(UnwindWalk, EndsAtAFrameThatNeedsAnUnknownRegister) {
  library_.write({"\x41\x0D\x06"});
  set_stack({code(10), code(20)});
  EXPECT_EQ(frames(), (Frames{code(0), code(9)}));
}

TEST_F(UnwindWalk, EndsAtAFrameThatIsNoFurtherOut) {
  library_.write({"\x41\x0E\x00"s});
  set_stack({code(10)});
  EXPECT_EQ(frames(), (Frames{code(0), code(9)}));
}

TEST_F(UnwindWalk, EndsAtAStackThatCannotBeRead) {
  for (const Address pointer : {Address{8}, address_of(library_.end()) - 4, UINTPTR_MAX}) {
    registers_.values[kStackPointer] = pointer;
    EXPECT_EQ(frames(), Frames{code(0)});
  }
}

}  // namespace
}  // namespace hybridlog::core
