#include "core/stacks/libraries.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/base/kernel_files.h"
#include "core/base/text.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

constexpr std::string_view kDeleted = " (deleted)";

struct Code {
  bool exists = false;
  std::string_view path;
  Address header = 0;  // where the start of its file is mapped, or 0
};

// A line reads: start-end permissions offset device inode path
std::pair<Address, Address> take_range(std::string_view& line) {
  const std::string_view range = take_word(line);
  return {to_number(range, 16).value_or(0),
          to_number(range.substr(range.find('-') + 1), 16).value_or(0)};
}

bool take_is_executable(std::string_view& line) {
  return take_word(line).find('x') != std::string_view::npos;
}

Code find_code(std::string_view maps, Address address) {
  Code latest;
  while (!maps.empty()) {
    std::string_view line = take_line(maps);
    const auto [start, end] = take_range(line);
    const bool is_executable = take_is_executable(line);
    const bool begins_file = to_number(take_word(line), 16) == 0U;
    take_word(line);
    take_word(line);
    const std::string_view path = line.substr(std::min(line.find_first_not_of(' '), line.size()));
    // In a small file, several segments begin in the first page.
    if (begins_file && !path.empty() && path != latest.path) latest = {true, path, start};
    if (address >= end) continue;
    if (address < start || !is_executable) break;
    return path == latest.path ? latest : Code{true, path, 0};
  }
  return {};
}

void read_build_id(Library& library, const ElfW(Phdr) & notes) {
  const auto padded = [&](Address size) {
    const Address alignment = notes.p_align == 8 ? 8 : 4;
    return (size + alignment - 1) & ~(alignment - 1);
  };
  const Address start = library.bias + notes.p_vaddr;
  ElfW(Nhdr) note{};
  std::array<char, 4> owner{};
  for (Address at = start; at < start + notes.p_filesz && peek(at, note);) {
    const Address content = padded(at + sizeof(note) + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= library.build_id.size() &&
        peek(at + sizeof(note), owner) && std::string_view(owner.data(), 3) == ELF_NOTE_GNU) {
      library.build_id_size = peek_some(content, library.build_id.data(), note.n_descsz);
    }
    at = padded(content + note.n_descsz);
  }
}

bool read_headers(Library& library) {
  ElfW(Ehdr) file{};
  if (!peek(library.header, file) || std::memcmp(file.e_ident, ELFMAG, SELFMAG) != 0) return false;
  const auto for_each = [&](ElfW(Word) type, const auto& visit) {
    ElfW(Phdr) segment{};
    for (std::size_t i = 0; i < file.e_phnum; ++i) {
      if (peek(library.header + file.e_phoff + (i * sizeof(segment)), segment) &&
          segment.p_type == type) {
        visit(segment);
      }
    }
  };
  Address lowest = UINTPTR_MAX;
  for_each(PT_LOAD, [&](auto& load) { lowest = std::min(lowest, load.p_vaddr - load.p_offset); });
  library.bias = library.header - lowest;
  for_each(PT_GNU_EH_FRAME,
           [&](auto& index) { library.frame_index = library.bias + index.p_vaddr; });
  for_each(PT_NOTE, [&](auto& notes) { read_build_id(library, notes); });
  return lowest != UINTPTR_MAX;
}

void append_identity(Buffer& out, const Library& library, bool is_deleted) {
  Buffer path;
  path.append(library.path);
  path.append('\0');
  struct stat file{};
  if (library.build_id_size != 0) {  // then no file system is asked, which might hang
    out.append(R"(,"build_id":")");
    for (std::size_t i = 0; i < library.build_id_size; ++i)
      append_hex(out, "", library.build_id[i], 2);
    out.append(R"(","size":null,"modified":null)");
  } else if (is_deleted || path.failed() || stat(path.data(), &file) != 0) {
    out.append(R"(,"build_id":null,"size":null,"modified":null)");
  } else {
    out.append(R"(,"build_id":null,"size":)");
    append_decimal(out, file.st_size);
    out.append(R"(,"modified":)");
    append_decimal(out, file.st_mtime);
  }
}

}  // namespace

// Each frame is looked up in these lines, so the two that each thread's stack has are left out.
Libraries::Libraries(std::optional<int> maps) {
  Buffer all;
  std::string_view rest = maps ? read_file(*maps, all) : read_file(kMaps, all);
  while (!rest.empty()) {
    const std::string_view line = take_line(rest);
    const auto has = [&](char mark) { return line.find(mark) != std::string_view::npos; };
    if (!has('/') && !has('x') && !has('[')) continue;  // no code, and no name
    maps_.append(line);
    maps_.append('\n');
  }
}

bool Libraries::is_code(Address address) const { return find_code(maps_.view(), address).exists; }

const Library* Libraries::find(Address code) {
  const Code place = find_code(maps_.view(), code);
  for (std::size_t i = 0; i < count_; ++i) {
    if (found_[i].header == place.header) return &found_[i];
  }
  if (count_ == found_.size()) return nullptr;
  found_[count_] = {place.path, place.header};
  return read_headers(found_[count_]) ? &found_[count_++] : nullptr;
}

std::pair<Address, Address> Libraries::code_of(std::string_view name) const {
  for (std::string_view rest = maps_.view(); !rest.empty();) {
    std::string_view line = take_line(rest);
    if (line.find(name) == std::string_view::npos) continue;
    const auto range = take_range(line);
    if (take_is_executable(line)) return range;
  }
  return {};
}

void Library::append_json(Buffer& out) const {
  const std::size_t tail = path.size() - std::min(path.size(), kDeleted.size());
  const bool is_deleted = path.substr(tail) == kDeleted;
  out.append(R"({"path":)");
  append_json_string(out, is_deleted ? path.substr(0, tail) : path);
  append_identity(out, *this, is_deleted);
  out.append('}');
}

void Libraries::append_json(Buffer& out) const {
  out.append('[');
  for (std::size_t i = 0; i < count_; ++i) {
    if (i != 0) out.append(',');
    found_[i].append_json(out);
  }
  out.append(']');
}

}  // namespace hybridlog::core
