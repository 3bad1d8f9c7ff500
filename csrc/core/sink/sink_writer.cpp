#include "core/sink/sink_writer.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "core/base/text.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

// Looked up beforehand, since strerror() is not safe in a signal handler. glibc keeps the texts of
// the errors that it knows for ever, and has none for 41 and 58.
const auto kErrorTexts = [] {
  std::array<const char*, EHWPOISON + 1> texts{};
  for (int error = 0; error <= EHWPOISON; ++error) {
    texts[error] = error == 41 || error == 58 ? "Unknown error" : std::strerror(error);
  }
  return texts;
}();

const char* describe(int error) {
  if (error == EAGAIN) return "it is not being read, and its buffer is full";
  return error <= EHWPOISON ? kErrorTexts[error] : "Unknown error";
}

}  // namespace

void SinkWriter::release(Sink& sink, std::uint64_t handled) {
  while (sink.backlog().holds_lines() && sink.backlog().release_one(handled)) added_to(sink);
}

bool SinkWriter::add_behind(Sink& sink, const Record& record, Serial serial) {
  const std::uint64_t handled = handled_.load();
  release(sink, handled);
  if (sink.awaited_entry > handled) {
    Backlog& backlog = sink.backlog();
    const std::size_t start = backlog.text().size();
    if (!sink.lay_out(record, scratch_, nullptr)) return false;
    if (backlog.hold(start, static_cast<int>(record.level), serial, sink.awaited_entry)) {
      added_to(sink);
      return true;
    }
    // Python is far behind. Lines that are out of order are better than lines that are lost.
    backlog.text().resize(start);
    release(sink, UINT64_MAX);
  }
  sink.awaited_entry = 0;
  return append(sink, record, serial, nullptr);
}

bool SinkWriter::add(Sink& sink, const Record& record, Serial serial, Layout* fallback) {
  release(sink, handled_.load());
  return append(sink, record, serial, fallback);
}

void SinkWriter::add_line(Sink& sink, std::string_view line, int level, Serial serial) {
  release(sink, handled_.load());
  Buffer& text = sink.backlog().text();
  const std::size_t start = text.size();
  text.append(sink.settings().line_prefix);
  text.append(line);
  sink.backlog().commit(start, level, serial);
  added_to(sink);
}

void SinkWriter::stop_waiting() {
  for_each_unwritten([&](Sink& sink) { release(sink, UINT64_MAX); });
}

void SinkWriter::write_batch(Sink& sink) {
  const Backlog& backlog = sink.backlog();
  write(sink);
  while (!backlog.empty() && readers_deadline_ != 0 &&
         monotonic_now() < std::min(readers_deadline_, backlog.stalled_since() + (kSecond / 4))) {
    sleep_for(kMillisecond / 10);
    write(sink);
  }
}

void SinkWriter::close_idle_files(const Sink& keep) {
  for (const auto& sink : sinks_) {
    if (sink != nullptr && sink.get() != &keep && sink->target().holds_file_open()) {
      sink->target().close();
    }
  }
  opened_files_ = 0;
}

void SinkWriter::count_open_file(const Sink& sink) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  if (++opened_files_ > files.rlim_cur / 4) close_idle_files(sink);
}

void SinkWriter::write(Sink& sink) {
  Backlog& backlog = sink.backlog();
  const bool was_open = sink.target().holds_file_open();
  int error = backlog.write_to(sink.target());
  note_progress();
  if (error == EMFILE || error == ENFILE) {
    close_idle_files(sink);
    error = backlog.write_to(sink.target());
  }
  if (!was_open && sink.target().holds_file_open()) count_open_file(sink);
  // A stall or a shortage of descriptors is temporary, so the lines wait.
  if (error != 0 && error != EAGAIN && error != EMFILE && error != ENFILE) backlog.drop(error);
  if (backlog.lost() != 0 && !sink.loss_reported) report_failure(sink);
  if (!backlog.has_recovered()) return;
  // Only now, or the report of its losses would fail in turn, and be a second failure.
  sink.loss_reported = false;
  if (backlog.lost() != 0) report_losses(sink, false);
}

void SinkWriter::write_all(Which which) {
  if (!may_write_) return;
  Sink* next = unwritten_;
  unwritten_ = nullptr;
  while (next != nullptr) {
    Sink& sink = *next;
    next = sink.next_unwritten;
    release(sink, handled_.load());
    if (which == Which::All || !sink.settings().buffered) write(sink);
    sink.listed = !sink.backlog().empty() || sink.backlog().holds_lines();
    if (!sink.listed) continue;
    sink.next_unwritten = unwritten_;
    unwritten_ = &sink;
  }
}

void SinkWriter::close(Sink& sink) {
  release(sink, UINT64_MAX);
  if (may_write_) write(sink);
  sink.backlog().drop(EAGAIN);
  if (sink.backlog().lost() != 0) report_losses(sink, !sink.target().is_stderr());
  for (Sink** link = &unwritten_; *link != nullptr; link = &(*link)->next_unwritten) {
    if (*link != &sink) continue;
    *link = sink.next_unwritten;
    sink.listed = false;
    break;
  }
  sink.target().close();
  sink.backlog().release_memory();
}

void SinkWriter::report_failure(Sink& sink) {
  sink.loss_reported = true;
  report_.append("cannot write to ");
  append_for_terminal(report_, sink.target().name());
  report_.append(": ");
  report_.append(describe(sink.backlog().cause()));
  report_.append(". Its lines are dropped and counted until it works again.");
  report(!sink.target().is_stderr());
}

void SinkWriter::report_losses(Sink& sink, bool to_stderr) {
  report_.append("lost ");
  append_decimal(report_, sink.backlog().lost());
  report_.append(sink.backlog().lost() == 1 ? " line meant for " : " lines meant for ");
  append_for_terminal(report_, sink.target().name());
  sink.backlog().forget_losses();
  report(to_stderr);
}

// A failure goes straight to stderr: through the tree, it might reach only the sink that failed.
void SinkWriter::report(bool to_stderr) {
  if (!to_stderr) {
    notices_.append(report_.view());
    notices_.append('\0');
    return report_.clear();
  }
  Buffer line;
  line.swap(report_);
  line.insert(0, "hybridlog: ");
  line.append('\n');
  add_line(last_resort(), line.view(), 40, 0);
  if (may_write_) last_resort().backlog().write_to(last_resort().target());
}

Nanoseconds SinkWriter::last_taken() const {
  Nanoseconds latest = 0;
  for_each_unwritten([&](Sink& sink) {
    if (!sink.backlog().empty()) latest = std::max(latest, sink.backlog().stalled_since());
  });
  return std::min(latest, monotonic_now());
}

std::uint64_t SinkWriter::native_lines_waiting() const {
  std::uint64_t most = 0;
  for_each_unwritten([&](Sink& sink) { most = std::max(most, sink.backlog().native_lines()); });
  return most;
}

void SinkWriter::release_memory() {
  scratch_.lines.release();
  scratch_.text.release();
  scratch_.spare.release();
  for (const auto& sink : sinks_) {
    if (sink != nullptr) sink->backlog().release_memory();
  }
}

}  // namespace hybridlog::core
