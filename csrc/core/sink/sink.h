// The core's half of a hybridlog handler: a layout, a backlog and a target.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/history/encoder.h"
#include "core/layout/json.h"
#include "core/layout/layout.h"
#include "core/registry/settings.h"
#include "core/sink/backlog.h"
#include "core/sink/target.h"

namespace hybridlog::core {

// Under the consumer's lock; configure() and a change of target also need config_mutex.
class Sink {
 public:
  Sink(SinkId id, Budget& budget, RecordCounters& counters);

  SinkId id() const { return id_; }
  const SinkSettings& settings() const { return settings_; }
  Target& target() { return target_; }
  Backlog& backlog() const { return *backlog_; }

  void configure(const SinkSettings& settings);
  // Makes it a history, which stores records in the place of lines.
  void use_history(std::string path, std::uint64_t capacity);
  // In a forked child: the lines that wait are the parent's to write.
  void reset_after_fork(Budget& budget, RecordCounters& counters);

  bool is_history() const { return encoder_ != nullptr; }
  // Whether a record of this level is for it. `is_for_history` is as for Share.
  bool wants(int level, bool is_for_history) const {
    return level >= settings_.level &&
           (settings_.share == Share::All || (settings_.share == Share::History) == is_for_history);
  }
  // Whether native records may be laid out without Python.
  bool takes_native() const {
    return settings_.native && (settings_.still_native == nullptr || settings_.still_native());
  }
  // Appends the record's line to the backlog's text. False if the layout cannot do this record,
  // unless there is a `fallback` to do it instead.
  bool lay_out(const Record& record, Scratch& scratch, Layout* fallback) {
    if (encoder_ == nullptr) return lay_out_line(record, scratch, fallback);
    if (losses_seen_ != backlog_->ever_lost()) {
      losses_seen_ = backlog_->ever_lost();
      encoder_->start_again();
    }
    encoder_->append(backlog_->text(), record);
    return true;
  }

  // The same for a standard handler's, to `out`.
  bool lay_out(Buffer& out, const Record& record, Scratch& scratch);

  // The last entry of Python's queue that may still come to this sink by way of Python, or 0.
  std::uint64_t awaited_entry = 0;

  // For SinkWriter alone.
  Sink* next_unwritten = nullptr;
  bool listed = false;
  bool loss_reported = false;

 private:
  bool lay_out_line(const Record& record, Scratch& scratch, Layout* fallback);

  const SinkId id_;
  SinkSettings settings_;
  std::unique_ptr<Layout> layout_;
  std::unique_ptr<JsonLayout> json_;
  std::unique_ptr<history::Encoder> encoder_;
  std::uint64_t losses_seen_ = 0;
  std::unique_ptr<Backlog> backlog_;
  Target target_;
};

}  // namespace hybridlog::core
