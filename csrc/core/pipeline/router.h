// Takes one record up the tree: to the sinks that can write it now, and to Python for the rest.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/layout/message.h"
#include "core/pipeline/event.h"
#include "core/pipeline/mirror.h"
#include "core/pipeline/printed_lines.h"
#include "core/pipeline/python_queue.h"
#include "core/pipeline/route.h"
#include "core/pipeline/standard_lines.h"
#include "core/registry/registry.h"
#include "core/sink/sink_writer.h"

namespace hybridlog::core {

// What is shown in the place of a message that a mask might have changed.
void append_withheld(Buffer& out, std::string_view format);

// Under the consumer's lock. Nothing here calls malloc.
class Router final : private PrintedLines::Taker {
 public:
  Router(const Registry& registry, const Mirror& mirror, SinkWriter& writer, PythonQueue& queue);

  // `epoch` differs from the last if a setting has changed, or a thread has come, in between.
  void begin_pass(std::uint64_t epoch);
  // False if Python should have had the record and its queue has no room.
  bool route(const Entry& entry) { return find_route(entry, 0); }
  // The same for a record from a ring, within a pass. It mostly goes the way of its site's last.
  bool route_in_pass(const Entry& entry);
  // For when Python will never see the record: the sinks that have not had it get it, and stderr
  // does in the place of Python's handlers. Where the program's code might have hidden its values,
  // they are withheld.
  void rescue(const Entry& entry);
  // The same, to stderr alone.
  void show(const Entry& entry);
  // Like rescue(), but whatever the loggers' levels, and stderr gets it unless a console has.
  void write_fatal(const Entry& entry);

  // Whether it has lines for standard handlers, and nothing has changed since they were laid out.
  // Any thread may ask.
  bool has_current_lines(const Entry& entry) const;
  // Whether to write to a standard sink's descriptor is still all that its stream would do.
  bool may_bypass_stream(const Sink& sink) const;
  void write_lines(const Entry& entry, StandardLines lines);

  // A WARNING on the logger `hybridlog`, whatever the levels. It lasts until the next call.
  Entry notice(std::string_view text);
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

  void release_memory() {
    renderer_.release();
    lines_.release();
  }

 private:
  static constexpr std::size_t kMostKnownSinks = 4;
  // Where a site's records of one thread go, if only to sinks, for as long as no setting changes.
  struct KnownRoute {
    Record record;  // all but its time, message and fields
    const Node* logger = nullptr;
    bool is_for_history = false;
    bool needs_message = false;
    std::size_t sink_count = 0;
    std::array<Sink*, kMostKnownSinks> sinks{};
  };

  KnownRoute& slot_of(const Entry& entry);
  // The first `written` sinks of its known route have had it.
  __attribute__((noinline)) bool find_route(const Entry& entry, std::size_t written);
  // All but the message, which add_message() renders for the sinks that need it.
  void describe(const Entry& entry, const Call& call, bool is_from_ring = false);
  void add_message(const Entry& entry, const Call& call);
  const Record& record_of(const Entry& entry, const Call& call, bool withholds = false);
  std::optional<Record> record_of(const Event& event);
  void add_printed(const Entry& entry, const SiteInfo& site);
  void take_printed(const Entry& entry, std::string_view line, bool is_late) override;
  bool give_to_test_captures(const Entry& entry, const Call& call);
  bool lay_out_lines(const Route& route, int level);
  bool can_write(StandardLines lines);
  bool rescue_lines(const Entry& entry, const Call& call, const Route& route);
  bool queue_for_python(const Entry& entry, const Route& route, int level, bool has_lines);
  std::string_view numbers_of_context();
  void look_at_python();
  std::string_view level_name(int level);
  void show(const Entry& entry, const Call& call, const Route& route, Serial serial);
  void write_without_python(const Entry& entry, const Call& call, bool is_rescue);

  const Registry& registry_;
  const Mirror& mirror_;
  SinkWriter& writer_;
  PythonQueue& queue_;
  const int pid_;

  std::uint64_t epoch_ = 0;
  bool all_screened_ = false;
  Layout plain_;
  JsonLayout json_;
  MessageRenderer renderer_;
  Record record_;
  std::array<KnownRoute, 32> known_routes_;  // a new one replaces the one in its slot
  bool uses_known_routes_ = false;
  Buffer settled_;
  Buffer awaiting_;
  Buffer lines_;
  SinkId last_standard_sink_ = 0;
  Buffer notice_;
  Buffer level_name_;
  Buffer withheld_;
  Buffer numbers_;
  Buffer unfinished_field_;
  PrintedLines printed_{*this};
};

}  // namespace hybridlog::core
