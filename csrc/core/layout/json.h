// Lays a record out as one JSON object, in the format that docs/run-files.md describes.
#pragma once

#include <string>
#include <string_view>

#include "core/base/calendar.h"
#include "core/layout/layout.h"

namespace hybridlog::core {

// One thread at a time may use it.
class JsonLayout {
 public:
  JsonLayout();

  void append(Buffer& out, const Record& record, Scratch& scratch);
  // For records of another machine. Lines that `scratch` has cached keep the host that they had.
  void set_host(std::string_view host) { host_ = host; }

  // The value of `time`, without its quotes.
  void append_time(Buffer& out, double created);

 private:
  static void append_before_message(Buffer& out, const Record& record);
  void append_after_message(Buffer& out, const Record& record, Scratch& scratch) const;

  SecondFormat time_;
  std::string host_;
};

// The same fields, without the rank's, for the end of a line of text: `  step=4 phase=eval`.
void append_shown_fields(Buffer& out, const Record& record, Scratch& scratch);

}  // namespace hybridlog::core
