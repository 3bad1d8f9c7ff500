// Empties the rings, in the order of time. Whoever holds the lock is the consumer.
#pragma once

#include <array>
#include <cstdint>

#include "core/base/clock.h"
#include "core/base/lock.h"
#include "core/device/devices.h"
#include "core/pipeline/overdue_lines.h"
#include "core/pipeline/router.h"
#include "core/ring/rings.h"

namespace hybridlog::core {

struct Counts {
  std::uint64_t logged;
  std::uint64_t delivered;
  std::uint64_t dropped;
};

// All of this is under lock(). No Python runs under it, and malloc is called only by changes of
// configuration.
class Consumer {
 public:
  Consumer(const Registry& registry, Mirror& mirror, Rings& rings, Devices& devices,
           PythonQueue& queue, SinkWriter& writer);

  Lock& lock() { return lock_; }

  // Routes every record logged before the call, applies the postponed changes in their places
  // among them, writes the sinks, and returns how many records it took. It may stop short at the
  // deadline.
  std::size_t pass(Nanoseconds deadline = kNever);
  // The same for a signal handler, which cannot apply a change.
  void pass_unchanged(Nanoseconds deadline);
  // The same for a caller that must not wait for a disk: it writes nothing, and is false if there
  // are more than a few records, or a postponed change.
  bool take_few();
  // A pass for a process that Python is leaving: what waits in its queue is written out too.
  // Once half the time is gone it skips to the newest records, and says how many it left out.
  void rescue(Nanoseconds deadline);
  // After that, for the record with which this thread ends the process.
  void write_fatal(std::uint32_t site, std::string_view thread_name, std::string_view values);
  // For a signal that may end the process, or may not: copies to stderr the newest records that
  // only Python would write. They stay in its queue.
  void show_queue(Nanoseconds deadline);
  // Reports dropped records now, without waiting for the burst to end. False if it did not.
  bool report_drops();
  // Writes the sinks, and routes what they had to report.
  void write_sinks(SinkWriter::Which which = SinkWriter::Which::All);
  // Makes a change of configuration, under config_mutex too. It writes nothing.
  void apply(const std::function<void()>& change);
  // See OverdueLines.
  OverdueLines& overdue_lines() { return overdue_lines_; }
  // See Router.
  bool has_current_lines(const Entry& entry) const { return router_.has_current_lines(entry); }
  // See RankFiles.
  void end_printed_lines() { router_.rank_files().end_printed_lines(); }
  void write_event(const Event& event) { router_.rank_files().write_event(event); }
  void lay_out_event(Buffer& line, const Event& event) {
    router_.rank_files().lay_out_event(line, event);
  }
  void add_evidence(std::string_view line) { router_.rank_files().add_evidence(line); }
  void begin_new_evidence_with(std::string_view line) {
    router_.rank_files().begin_new_evidence_with(line);
  }
  std::uint64_t lost_from_evidence() const { return router_.rank_files().lost_from_evidence(); }

  // Moves every whole record of the devices into a ring, where no level filters it any more.
  void look_at_devices() { poll_devices(Look::Thorough, rings_.clock.ticks()); }

  bool has_work() {
    look_at_devices();
    return !rings_are_empty() || mirror_.has_postponed() || !writer_.all_written() ||
           unreported_drops() != 0;
  }
  // Makes every thread call hybridlog_notify() after its next record. False if the kernel cannot
  // fence them, so that a record logged just now might go last_record.
  bool request_notify();
  void release_memory();

  Counts counts();

 private:
  bool rings_are_empty();
  void poll_devices(Look look, std::uint64_t cutoff);
  // False if it stopped at the deadline or the limit.
  bool take_records(std::uint64_t cutoff, Nanoseconds deadline, std::uint64_t limit = UINT64_MAX);
  bool apply_next_change(Nanoseconds deadline);
  void take(Producer& producer, const char* bytes, const abi::RecordHeader& header);
  void rescue_queue(Nanoseconds deadline);
  bool is_short_of_time();
  void skip(Serial serial);
  bool route(const Entry& entry);
  bool route_notice(std::string_view text);
  std::uint64_t unreported_drops() const;
  std::uint64_t unreported_drops(DropCause why) const;
  bool report_drops(DropCause why);
  void report_drops_when_calm();

  Mirror& mirror_;
  Lock lock_;
  Rings& rings_;
  Devices& devices_;
  PythonQueue& queue_;
  SinkWriter& writer_;
  Router router_;
  OverdueLines overdue_lines_{queue_, writer_, router_};

  Entry taken_{};
  Buffer heads_;
  Buffer notices_;
  bool rescuing_ = false;
  Nanoseconds skip_from_ = 0;  // when a rescue begins to skip; 0 once it has
  std::uint64_t skipped_ = 0;

  std::uint64_t unqueued_ = 0;
  std::array<std::uint64_t, kDropCauses.size()> reported_drops_{};
  std::uint64_t drops_last_seen_ = 0;
  Nanoseconds first_drop_at_ = 0;
  Nanoseconds last_drop_at_ = 0;
};

}  // namespace hybridlog::core
