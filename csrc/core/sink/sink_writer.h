// Writes the sinks' lines, and reports those that are lost.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <vector>

#include "core/sink/sink.h"

namespace hybridlog::core {

// By id. The first is stderr, for records and reports that have nowhere else to go.
using Sinks = std::vector<std::unique_ptr<Sink>>;

// Under the consumer's lock.
class SinkWriter {
 public:
  // `handled` is how far Python has come through its queue.
  SinkWriter(const Sinks& sinks, const std::atomic<std::uint64_t>& handled)
      : sinks_(sinks), handled_(handled) {}

  const Sinks& sinks() const { return sinks_; }
  Scratch& scratch() { return scratch_; }
  Sink& last_resort() { return *sinks_.front(); }

  // For a record from the rings, whose line waits for the entry that the sink awaits. False if the
  // sink's layout cannot do it.
  bool add_in_order(Sink& sink, const Record& record, Serial serial) {
    return sink.awaited_entry == 0 || !sink.settings().keeps_order
               ? append(sink, record, serial, nullptr)
               : add_behind(sink, record, serial);
  }
  // For a record that comes from Python, or in its place.
  bool add(Sink& sink, const Record& record, Serial serial, Layout* fallback = nullptr);
  void add_line(Sink& sink, std::string_view line, int level, Serial serial);

  // A thread of the program leaves the buffered sinks to the drain thread.
  enum class Which : std::uint8_t { All, Unbuffered };
  void write_all(Which which = Which::All);
  // Releases the lines that are held back for Python.
  void stop_waiting();
  // Drops what waits, reports what was lost and closes the file. The sink can still be used.
  void close(Sink& sink);

  // Call when a sink has opened its file. Keeps the files held open to a share of the limit.
  void count_open_file(const Sink& sink);

  // While set, a full batch waits for a slow reader until this deadline instead of piling up.
  void wait_for_readers_until(Nanoseconds deadline) { readers_deadline_ = deadline; }

  // While `work` runs, lines only pile up. For a caller that must not wait for a disk.
  template <class Work>
  void without_writing(const Work& work) {
    const auto allow = [](bool* flag) { *flag = true; };
    const std::unique_ptr<bool, decltype(allow)> restore(&may_write_, allow);
    may_write_ = false;
    work();
  }

  // For any thread. It stands still only while there is no consumer, or that is stuck in a write.
  std::uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }
  void note_progress() { progress_.store(progress() + 1, std::memory_order_relaxed); }

  bool all_written() const { return unwritten_ == nullptr; }
  template <class Visit>
  void for_each_unwritten(const Visit& visit) const {
    for (Sink* sink = unwritten_; sink != nullptr; sink = sink->next_unwritten) visit(*sink);
  }
  // Since when no sink with lines waiting has taken any; 0 if none has lines waiting.
  Nanoseconds last_taken() const;
  std::uint64_t native_lines_waiting() const;

  // Lines for the logger `hybridlog`, each ended by a NUL. The consumer clears it.
  Buffer& notices() { return notices_; }
  void release_memory();

 private:
  __attribute__((always_inline)) bool append(Sink& sink, const Record& record, Serial serial,
                                             Layout* fallback) {
    Backlog& backlog = sink.backlog();
    const std::size_t start = backlog.text().size();
    if (!sink.lay_out(record, scratch_, fallback)) return false;
    backlog.commit(start, static_cast<int>(record.level), serial);
    added_to(sink);
    return true;
  }
  bool add_behind(Sink& sink, const Record& record, Serial serial);
  void added_to(Sink& sink) {
    if (!sink.listed) {
      sink.listed = true;
      sink.next_unwritten = unwritten_;
      unwritten_ = &sink;
    }
    if (sink.backlog().has_new_batch() && may_write_) write_batch(sink);
  }
  __attribute__((noinline)) void write_batch(Sink& sink);
  void release(Sink& sink, std::uint64_t handled);
  void write(Sink& sink);
  void close_idle_files(const Sink& keep);
  void report_failure(Sink& sink);
  void report_losses(Sink& sink, bool to_stderr);
  void report(bool to_stderr);

  const Sinks& sinks_;
  const std::atomic<std::uint64_t>& handled_;
  std::atomic<std::uint64_t> progress_{0};
  bool may_write_ = true;
  Scratch scratch_;
  Sink* unwritten_ = nullptr;
  std::size_t opened_files_ = 0;
  Nanoseconds readers_deadline_ = 0;
  Buffer report_;
  Buffer notices_;
};

}  // namespace hybridlog::core
