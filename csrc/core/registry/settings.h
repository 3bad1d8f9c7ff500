// What Python tells the core about its loggers and handlers.
#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/clock.h"

namespace hybridlog::core {

using SinkId = std::uint32_t;

// One part of a logging.Formatter's format.
struct Piece {
  // 'L'       `text` is literal
  // 'C', 'R'  the level's colour begins, and ends
  // 'F'       all the fields, as `hybridlog view` shows them
  // 's'       str() of the attribute named `text`;  'S' the same, for a str only
  // 'n'       format() with no type
  // 'd', 'x'  an int;  'i' an int, or a float cut to one
  // 'f', 'e', 'g'  an int or a float
  char conversion = 'L';
  std::string text;
  std::string spec;  // in std::format's grammar, less the type
};

struct LayoutSettings {
  bool json = false;
  std::vector<Piece> pieces;
  std::string date_format;  // empty for logging's default
  bool utc = false;
  bool terminal = false;              // show control characters in users' text
  bool shows_missing_fields = false;  // as -
};

// A record is the history's if only the level that `setup(history=...)` gave has let it through.
enum class Share : std::uint8_t { All, AllButHistory, History };

struct WatchedWord {
  const std::ptrdiff_t* address;
  std::ptrdiff_t value;
};

// Of a sink that stands for one of `logging`'s own handlers. See standard_lines.h.
struct StandardSettings {
  Nanoseconds patience;  // how long its lines wait for the GIL
  std::uint32_t batch;   // the most bytes that go into one write, unless one line is longer
  // How many attributes each of the stream's layers has. A patch adds one, and so does close().
  std::array<WatchedWord, 3> stream;
};

struct SinkSettings {
  int level = 0;
  // If false, records reach the sink by way of Python, and `layout` is for when Python is gone.
  bool native = false;
  // If set and it returns false, the same holds for now. Called without the GIL.
  bool (*still_native)() = nullptr;
  LayoutSettings layout;
  std::string line_prefix;
  bool takes_events = false;
  bool shares_stream = false;  // with print(), whose buffer Python flushes before our lines
  bool buffered = false;       // no thread of the program writes its lines as a call returns
  Share share = Share::All;
  bool follows_program = false;  // it holds no more of a record than the program's handlers show
  std::uint64_t layout_version = 0;  // see Record
  bool keeps_order = true;           // see held_lines.h
  StandardSettings standard{};
};

// What one logger's handlers may do with a record. See _bridge/masks.py.
struct HandlerTraits {
  bool any = false;            // a NullHandler counts
  int python_level = INT_MAX;  // the lowest that one takes which is no sink
  bool has_own_code = false;   // the program's, or another library's
  std::optional<std::size_t> sinks_before_mask = std::nullopt;  // set if one has a mask
};

struct LoggerSettings {
  std::string parent;
  int level = 0;
  bool disabled = false;
  bool propagate = true;
  bool screened = false;
  bool has_python_handlers = false;
  std::vector<SinkId> sinks;
  std::optional<int> level_without_history = std::nullopt;  // set if a history gave `level`
  HandlerTraits handlers{};
  // Those of the standard handlers. Empty unless they are all that `has_python_handlers` stands
  // for.
  std::vector<SinkId> standard_sinks{};
};

}  // namespace hybridlog::core
