// Which file an address of code lies in. It asks the kernel and not the loader, whose lock a thread
// that has crashed or hangs may hold. Safe in a signal handler.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "core/base/buffer.h"
#include "core/stacks/peek.h"

namespace hybridlog::core {

struct Library {
  // As docs/run-files.md has it.
  void append_json(Buffer& out) const;

  std::string_view path;
  Address header = 0;
  Address bias = 0;         // what the loader has added to the file's addresses
  Address frame_index = 0;  // its .eh_frame_hdr, or 0
  std::array<unsigned char, 64> build_id{};
  std::size_t build_id_size = 0;
};

class Libraries {
 public:
  static constexpr const char* kMaps = "/proc/self/maps";

  // From that file, which it opens unless it is given a descriptor.
  explicit Libraries(std::optional<int> maps = std::nullopt);

  // Null for code that is in no ELF file. Each that is found joins the list.
  const Library* find(Address code);
  bool is_code(Address address) const;
  // From where to where the code of the file with this in its path lies, or zeros.
  std::pair<Address, Address> code_of(std::string_view name) const;
  std::size_t index_of(const Library& library) const {
    return static_cast<std::size_t>(&library - found_.data());
  }
  const Library& operator[](std::size_t index) const { return found_[index]; }
  void append_json(Buffer& out) const;

 private:
  Buffer maps_;
  std::array<Library, 64> found_{};
  std::size_t count_ = 0;
};

}  // namespace hybridlog::core
