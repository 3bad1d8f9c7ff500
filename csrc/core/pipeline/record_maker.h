// Makes the Record that a layout reads, of an entry from a ring or from Python's queue.
#pragma once

#include <unistd.h>

#include <optional>
#include <string_view>

#include "core/format/numbers.h"
#include "core/layout/message.h"
#include "core/layout/record.h"
#include "core/pipeline/mirror.h"
#include "core/pipeline/python_queue.h"
#include "core/registry/registry.h"

namespace hybridlog::core {

// What is shown in the place of a message that a mask might have changed.
void append_withheld(Buffer& out, std::string_view format);

// Under the consumer's lock. Nothing here calls malloc. Each record replaces the one before.
class RecordMaker {
 public:
  RecordMaker(const Registry& registry, const Mirror& mirror)
      : registry_(registry), mirror_(mirror) {}

  // It differs from the last if a setting has changed, or a thread has come, in between.
  void set_epoch(std::uint64_t epoch) { epoch_ = epoch; }
  std::uint64_t epoch() const { return epoch_; }

  // All but the message, which add_message() renders for the sinks that need it.
  void describe(const Entry& entry, const Call& call, bool is_from_ring = false);
  void add_message(const Entry& entry, const Call& call) {
    record_.message = renderer_.render(call, entry.facts.time);
  }
  // Both of those.
  const Record& make(const Entry& entry, const Call& call, bool withholds = false);
  Record& record() { return record_; }

  // A WARNING on the logger `hybridlog`, whatever the levels. It lasts until the next call.
  Entry notice(std::string_view text);
  std::string_view numbers_of_context();
  MessageRenderer& renderer() { return renderer_; }

 private:
  std::string_view level_name(int level);

  const Registry& registry_;
  const Mirror& mirror_;
  const int pid_ = getpid();

  std::uint64_t epoch_ = 0;
  MessageRenderer renderer_;
  Record record_;
  Buffer notice_;
  Buffer level_name_;
  Buffer withheld_;
  Buffer numbers_;
};

// These two are inline, since most records that go to Python pass them.

inline std::string_view RecordMaker::level_name(int level) {
  const auto known = mirror_.level_names.find(level);
  if (known != mirror_.level_names.end()) return known->second;
  level_name_.clear();
  level_name_.append("Level ");
  append_decimal(level_name_, level);
  return level_name_.view();
}

inline void RecordMaker::describe(const Entry& entry, const Call& call, bool is_from_ring) {
  const Record::Origin origin{is_from_ring ? entry.facts.site : kRuntimeSite, call.site.logger->id,
                              entry.thread_name.data(), epoch_};
  record_.set_time(entry.facts.time, mirror_.started);
  record_.fields = call.values;
  if (origin.site != kRuntimeSite && origin == record_.origin) return;
  record_.origin = origin;
  record_.level = call.site.level;
  record_.level_name = level_name(call.site.level);
  record_.logger = call.site.logger->name;
  record_.format = call.mllog == nullptr ? std::optional(call.site.format) : std::nullopt;
  record_.file = call.site.file;
  record_.filename = call.site.filename;
  record_.function = call.site.function;
  record_.line = call.site.line;
  record_.thread = entry.facts.thread;
  record_.thread_name = entry.thread_name;
  record_.pid = pid_;
  record_.process_name = mirror_.process_name;
  record_.context = mirror_.context;
}

}  // namespace hybridlog::core
