// Takes one record up the tree: to the sinks that can write it now, and to Python for the rest.
#pragma once

#include <array>
#include <string_view>

#include "core/pipeline/mirror.h"
#include "core/pipeline/python_queue.h"
#include "core/pipeline/rank_files.h"
#include "core/pipeline/record_maker.h"
#include "core/pipeline/route.h"
#include "core/pipeline/standard_lines.h"
#include "core/registry/registry.h"
#include "core/sink/sink_writer.h"

namespace hybridlog::core {

// Under the consumer's lock. Nothing here calls malloc.
class Router {
 public:
  Router(const Registry& registry, const Mirror& mirror, SinkWriter& writer, PythonQueue& queue);

  // See RecordMaker::set_epoch().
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

  // See RecordMaker.
  Entry notice(std::string_view text) { return records_.notice(text); }
  RankFiles& rank_files() { return rank_files_; }
  const RankFiles& rank_files() const { return rank_files_; }

  void release_memory() {
    records_.renderer().release();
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
  bool give_to_test_captures(const Entry& entry, const Call& call);
  bool lay_out_lines(const Route& route, int level);
  bool can_write(StandardLines lines);
  bool rescue_lines(const Entry& entry, const Call& call, const Route& route);
  bool queue_for_python(const Entry& entry, const Route& route, int level, bool has_lines);
  void look_at_python();
  void show(const Entry& entry, const Call& call, const Route& route, Serial serial);
  void write_to_stderr(const Entry& entry, const Call& call, const Route& route, Serial serial);
  void write_without_python(const Entry& entry, const Call& call, bool is_rescue);

  const Registry& registry_;
  const Mirror& mirror_;
  SinkWriter& writer_;
  PythonQueue& queue_;

  bool all_screened_ = false;
  Layout plain_;
  RecordMaker records_{registry_, mirror_};
  std::array<KnownRoute, 32> known_routes_;  // a new one replaces the one in its slot
  bool uses_known_routes_ = false;
  Buffer settled_;
  Buffer awaiting_;
  Buffer lines_;
  SinkId last_standard_sink_ = 0;
  RankFiles rank_files_{registry_, mirror_, writer_, records_, plain_};
};

}  // namespace hybridlog::core
