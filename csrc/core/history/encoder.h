// Turns records into a history's entries. It formats nothing: a native record keeps its raw values.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/base/buffer.h"
#include "core/history/format.h"
#include "core/layout/record.h"

namespace hybridlog::core::history {

// One thread at a time may use it. Only the constructor calls malloc.
class Encoder {
 public:
  // `capacity` is the size of the file.
  explicit Encoder(std::uint64_t capacity);

  // Appends the record, after the definitions that it needs.
  void append(Buffer& out, const Record& record);
  // Some of what was appended will not be written, so later records cannot count on it.
  void start_again() { appended_ = generation_size_; }

 private:
  struct Ids {
    std::uint32_t site;
    std::uint32_t source;
  };
  struct Definition {
    std::uint64_t hash;
    std::uint32_t id;
  };
  struct KnownOrigin {
    Record::Origin origin;
    Ids ids;
  };

  void forget(Buffer& out);
  std::uint32_t define(Buffer& out, std::uint32_t kind);
  Ids define(Buffer& out, const Record& record);
  Ids ids_of(Buffer& out, const Record& record);
  void append_any(Buffer& out, const Record& record);
  void append_whole(Buffer& out, const Record& record);
  void append_cut(Buffer& out, Record record);

  // Definitions are repeated after this many bytes, since a wrap takes with it every record that
  // needs the ones it overwrites.
  const std::size_t generation_size_;
  const std::size_t record_limit_;
  std::size_t appended_;
  std::uint32_t oldest_id_ = kFirstId;
  std::uint32_t next_id_ = kFirstId;
  // In both, a new entry replaces the one in its slot, which is defined again when next used.
  std::array<Definition, 2048> definitions_{};
  std::array<KnownOrigin, 256> origins_{};
  std::string host_;
  Buffer values_;
  Buffer cut_;
};

}  // namespace hybridlog::core::history
