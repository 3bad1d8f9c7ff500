// Where a sink's bytes go: a descriptor, or a file that is reopened and rotated at need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/base/descriptor.h"
#include "core/history/appender.h"
#include "core/sink/size_cap.h"

namespace hybridlog::core {

// Under the consumer's lock. Nothing here waits for a reader or for another process; an error is
// an errno value, and EAGAIN means "later".
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target() { close(); }

  // -1 for none. 1 and 2 are used as they are, so that dup2() is followed. Any other is taken
  // over, so pass a duplicate.
  void use_stream(int descriptor);
  // The same for a descriptor that stays its owner's. It is written only while it is the same file.
  void borrow_stream(int descriptor);
  // Descriptor 2 for as long as that is stderr, for lines that the program did not send there.
  void use_real_stderr();
  // Takes over `descriptor`, which has `path` open for appending. With -1 the first line opens the
  // file, and adds `first_flags`, such as O_TRUNC.
  void use_file(int descriptor, std::string path, std::uint64_t max_bytes, int backups,
                int first_flags = 0);
  // For one of a rank's two files, after use_file(). `total` is for them both, and 0 for no cap.
  void set_size_cap(std::uint64_t total, bool is_json);
  // The bytes that it is given must then be a history's entries.
  void use_history(std::string path, std::uint64_t capacity);
  // What is written first to a file that has taken the place of the present one.
  void set_header(std::string_view header) {
    header_.clear();
    header_.append(header);
  }
  // In a forked child. Returns the capacity.
  std::uint64_t reset_history_after_fork();

  bool exists() const { return is_console() || own_.is_set() || !path_.empty(); }
  bool is_console() const { return console_ >= 0; }
  bool may_have_reader() const { return !reopens_; }  // as a pipe or a terminal has
  int outlet() const { return outlet_; }
  bool is_stderr() const { return console_ == STDERR_FILENO; }
  bool holds_file_open() const { return reopens_ && own_.is_set(); }
  std::string_view name() const;

  // Gets ready for a line of `size` bytes, and says how many bytes one write may then have.
  int prepare(std::size_t size, std::size_t& room);
  // Ends what a successful prepare() began.
  int write(std::string_view bytes, std::size_t& written);
  // A file is opened again by the next prepare().
  void close() { is_borrowed_ ? own_.set(-1) : own_.close(); }

 private:
  int open_file();
  void adopt_file(int descriptor);
  bool has_been_renamed();
  bool is_as_it_was();
  int look_at_outlet();
  int lock_named_file(struct stat& named);
  int prepare_to_rotate(std::size_t size, std::size_t& room);
  int write_shortened(std::string_view line, std::size_t& written);
  long write_without_waiting(std::string_view bytes) const;

  int console_ = -1;
  bool needs_real_stderr_ = false;
  KnownDescriptor own_;
  bool is_borrowed_ = false;
  bool reopens_ = false;
  Nanoseconds next_name_check_ = 0;
  Nanoseconds last_name_check_took_ = 0;

  // What look_at_outlet() found.
  Nanoseconds trusted_since_ = 0;
  int looks_ = 0;
  mode_t kind_ = 0;
  bool is_terminal_ = false;
  bool can_seek_ = false;
  int outlet_ = -1;  // where the prepared write goes: see bypass.h

  std::string path_;
  Buffer header_;
  int first_flags_ = 0;
  std::uint64_t max_bytes_ = 0;
  std::vector<std::string> backups_;  // named beforehand, since rotation may not call malloc
  std::unique_ptr<SizeCap> cap_;
  std::unique_ptr<history::Appender> history_;
};

}  // namespace hybridlog::core
