// An ELF file in memory with one function, whose unwind table a test writes by hand.
#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "core/stacks/registers.h"

namespace hybridlog::core {

template <class... Values>
std::string bytes_of(const Values&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  return bytes;
}

// The numbers are DWARF's. On any processor, these tables keep return addresses as x86-64 does.
constexpr char kStackPointer = Registers::kStackPointer;
constexpr char kReturnAddress = 16;

struct UnwindTable {
  std::string function;  // the instructions of the FDE
  // Those of the CIE: the frame ends 8 above the stack pointer, with the return address.
  std::string common{0x0C, kStackPointer, 8, 0x05, kReturnAddress, 1};
  std::string augmentation = "zR";
  std::string augmentation_data = "\x1B";  // addresses are 32 bits, and relative to their place
  char code_unit = 1;
};

class FakeLibrary {
 public:
  static constexpr Address kFunction = 0x1000;  // where it starts in the file
  static constexpr Address kFunctionSize = 0x20000;
  static constexpr std::size_t kIndexSize = 20;

  FakeLibrary() {
    const int file = memfd_create("fake_library", MFD_CLOEXEC);
    if (ftruncate(file, 2 * kSize) != 0) std::abort();
    start_ = static_cast<char*>(
        mmap(nullptr, 2 * kSize, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, file, 0));
    close(file);
    if (start_ == MAP_FAILED || mprotect(start_ + kSize, kSize, PROT_NONE) != 0) std::abort();
    ElfW(Ehdr) header{};
    std::memcpy(header.e_ident, ELFMAG, SELFMAG);
    header.e_phoff = sizeof(header);
    header.e_phnum = 2;
    const ElfW(Phdr) load{PT_LOAD, PF_R | PF_X, 0, 0, 0, kSize, kSize, 1};
    const ElfW(Phdr)
        unwind{PT_GNU_EH_FRAME, PF_R, kIndex, kIndex, kIndex, kIndexSize, kIndexSize, 4};
    put(0, bytes_of(header, load, unwind));
  }
  FakeLibrary(const FakeLibrary&) = delete;
  FakeLibrary& operator=(const FakeLibrary&) = delete;
  ~FakeLibrary() { munmap(start_, 2 * kSize); }

  Address code(Address offset) const { return address_of(start_) + kFunction + offset; }
  char* index() const { return start_ + kIndex; }
  char* common_entry() const { return start_ + common_; }
  char* function_entry() const { return start_ + function_; }
  // The entries end here, where nothing more can be read.
  char* end() const { return start_ + kSize; }

  // With `cut`, that many bytes of the function's entry lie past end().
  void write(const UnwindTable& table, std::size_t cut = 0) {
    const std::string common = bytes_of(0, '\1') + table.augmentation + '\0' + table.code_unit +
                               '\x78' /* a data unit of -8 */ + kReturnAddress +
                               static_cast<char>(table.augmentation_data.size()) +
                               table.augmentation_data + table.common;
    const std::size_t function_size = 13 + table.function.size();
    function_ = kSize + cut - function_size - 4;
    common_ = function_ - common.size() - 4;
    put(common_, words(common.size()) + common);
    put(function_,
        words(function_size, function_ + 4 - common_, kFunction - (function_ + 8), kFunctionSize) +
            '\0' + table.function);
    put(kIndex, "\x01\x1B\x03\x3B" +
                    words(common_ - (kIndex + 4), 1, kFunction - kIndex, function_ - kIndex));
  }

 private:
  static constexpr std::size_t kIndex = 0x30000;
  static constexpr std::size_t kSize = 0x40000;

  template <class... Numbers>
  static std::string words(Numbers... numbers) {
    return bytes_of(static_cast<std::uint32_t>(numbers)...);
  }
  void put(std::size_t at, const std::string& bytes) { bytes.copy(start_ + at, kSize - at); }

  char* start_;
  std::size_t common_ = 0;
  std::size_t function_ = 0;
};

}  // namespace hybridlog::core
