// Writes what goes straight to rank<N>.log and rank<N>.jsonl, past the loggers: printed lines, and
// events.
#pragma once

#include <optional>
#include <string_view>

#include "core/pipeline/event.h"
#include "core/pipeline/printed_lines.h"
#include "core/pipeline/record_maker.h"
#include "core/sink/sink_writer.h"

namespace hybridlog::core {

// Under the consumer's lock. Nothing here calls malloc.
class RankFiles final : private PrintedLines::Taker {
 public:
  // `plain` is for a file whose own layout needs Python.
  RankFiles(const Registry& registry, const Mirror& mirror, SinkWriter& writer,
            RecordMaker& records, Layout& plain)
      : registry_(registry), mirror_(mirror), writer_(writer), records_(records), plain_(plain) {}

  // What Mirror::screens_all() said when the router last asked, as it does for each pass.
  void set_all_screened(bool all_screened) { all_screened_ = all_screened; }

  void add_printed(const Entry& entry, const SiteInfo& site);
  void end_printed_lines() { printed_.end_all(); }
  // To both of the rank's files, after the printed lines that have no end yet.
  void write_event(const Event& event);
  // As rank<N>.jsonl has it. `line` is empty if the process writes no events.
  void lay_out_event(Buffer& line, const Event& event);
  // Such a line, to that file alone.
  void add_evidence(std::string_view line);
  // Such a line, for when that file has been deleted or renamed, and is made anew.
  void begin_new_evidence_with(std::string_view line);
  // How many lines that file has ever lost.
  std::uint64_t lost_from_evidence() const;

 private:
  void take_printed(const Entry& entry, std::string_view line, bool is_late) override;
  std::optional<Record> record_of(const Event& event);

  const Registry& registry_;
  const Mirror& mirror_;
  SinkWriter& writer_;
  RecordMaker& records_;
  Layout& plain_;

  bool all_screened_ = false;
  JsonLayout json_;
  Buffer unfinished_field_;
  PrintedLines printed_{*this};
};

}  // namespace hybridlog::core
