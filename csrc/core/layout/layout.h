// Lays a record out as a line, byte for byte as logging.Formatter would.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/calendar.h"
#include "core/format/spec.h"
#include "core/layout/line_cache.h"
#include "core/layout/record.h"
#include "core/registry/settings.h"

namespace hybridlog::core {

// The layouts' working memory. One thread at a time may use it.
struct Scratch {
  LineCache lines;
  Buffer text;
  Buffer spare;
};

// One thread at a time may use it.
class Layout {
 public:
  explicit Layout(const LayoutSettings& settings);
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;

  // False, with nothing appended, if only Python can tell the result: a field is missing, say.
  bool append(Buffer& out, const Record& record, Scratch& scratch);
  void forget_time() { time_.forget(); }

  // The format of lines for which there is no other.
  static LayoutSettings plain(bool terminal);

 private:
  enum class Source : std::uint8_t;
  struct Step {
    const Piece* piece;
    Source source;
    Spec spec;
    bool bare;  // the value as it is, with no padding
  };

  static Source source_of(const Piece& piece);
  bool can_cache(const Record& record) const;
  LineCache::Key key_of(const Record& record);
  bool append_steps(Buffer& out, const Record& record, Scratch& scratch, std::size_t first,
                    std::size_t last);
  void append_cached(Buffer& out, const Record& record, LineCache::Affixes& affixes) const;
  bool append_and_cache(Buffer& out, const Record& record, Scratch& scratch);
  bool append_uncached(Buffer& out, const Record& record, Scratch& scratch);
  bool append_step(Buffer& out, const Step& step, const Record& record, Scratch& scratch);
  bool append_value(Buffer& out, const Step& step, const Value& value, bool from_user) const;
  bool append_field(Buffer& out, const Step& step, const Record& record, Scratch& scratch) const;
  void append_all_fields(Buffer& out, const Record& record, Scratch& scratch) const;
  void append_time(Buffer& out, const Record& record);
  void append_user_text(Buffer& out, std::string_view text) const;

  const LayoutSettings settings_;
  std::vector<Step> steps_;
  SecondFormat time_;
  std::optional<std::size_t> message_step_;  // set if the other steps can be cached
  // The step that ends with the milliseconds, if it comes before that one and no other shows them.
  std::optional<std::size_t> milliseconds_step_;
  bool shows_milliseconds_ = false;
  bool uses_fields_ = false;
};

}  // namespace hybridlog::core
