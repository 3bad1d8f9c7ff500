#include "core/pipeline/overdue_lines.h"

#include <algorithm>
#include <cerrno>

#include "core/base/kernel_files.h"

namespace hybridlog::core {
namespace {

// If its stream has had room for this long, and it sleeps elsewhere, a thread that began to write
// has made its system call and lacks only the GIL.
constexpr Nanoseconds kWrittenWithin = 50 * kMillisecond;
// The program may hold a handler's lock on purpose, or the thread that waited may lack the GIL.
constexpr Nanoseconds kPatienceForLock = 2 * kSecond;

// On a busy machine, a thread that is ready to run can go without a processor for long.
bool may_be_writing(int thread) {
  Buffer text;
  std::string_view call = read_thread_file(thread, "/syscall", text);
  const std::string_view word = take_word(call);
  return word == "running" || to_number(word) == SYS_write;
}

}  // namespace

bool OverdueLines::write_if_overdue() {
  if (queue_.empty() && queue_.handled() != left_at_) left_since_ = kNever;
  if (queue_.empty()) return false;
  const Nanoseconds now = monotonic_now();
  if (queue_.handled() != left_at_ || left_since_ == kNever) left_since_ = now;
  const bool has_more = write(now - left_since_);
  left_at_ = queue_.handled();
  return has_more;
}

// A line that stayed in a backlog, even in part, could be overtaken by Python's next one.
OverdueLines::When OverdueLines::when_to_write(StandardLines lines, Nanoseconds waited) {
  for (; !lines.empty(); lines.pop()) {
    Sink& sink = *writer_.sinks()[lines.front().sink];
    const std::size_t size = lines.front().text.size();
    if (waited < sink.settings().standard.patience) return When::Later;
    if (!router_.may_bypass_stream(sink)) return When::Never;
    if (!sink.backlog().empty()) {
      if (sink.backlog().size() + size > sink.settings().standard.batch) return When::Later;
      continue;
    }
    std::size_t room = 0;
    if (const int error = sink.target().prepare(size, room))
      return error == EAGAIN ? When::Later : When::Never;
    if (size > room && waited != kNever) return When::Never;
  }
  return When::Now;
}

// Of the front entry, whose first lines a thread of Python has begun.
OverdueLines::When OverdueLines::write_rest_in_hand(Nanoseconds waited) {
  PythonQueue::InHand& in_hand = queue_.in_hand;
  Entry front{};
  if (!queue_.front(front) || !router_.has_current_lines(front)) return When::Never;
  StandardLines rest(front.lines);
  for (std::size_t i = 1; i < in_hand.lines_begun; ++i) rest.pop();
  Sink& begun = *writer_.sinks()[rest.front().sink];
  rest.pop();
  if (!router_.may_bypass_stream(begun)) return When::Never;
  std::size_t room = 0;
  const int error = begun.target().prepare(0, room);
  const Nanoseconds now = monotonic_now();
  in_hand.has_room_since = error == 0 ? std::min(in_hand.has_room_since, now) : kNever;
  if (error != 0) return error == EAGAIN ? When::Later : When::Never;
  if (now - in_hand.has_room_since < kWrittenWithin || may_be_writing(in_hand.thread))
    return When::Later;
  if (const When when = when_to_write(rest, waited); when != When::Now) return when;
  router_.write_lines(front, rest);
  writer_.write_all();
  queue_.pop();
  return When::Now;
}

bool OverdueLines::write(Nanoseconds waited) {
  if (queue_.reading().held_by_this_thread()) return false;
  const TimedGuard reading(queue_.reading(), 0);
  if (!reading) return true;
  When when = When::Now;
  for (Entry front{}; when == When::Now && queue_.front(front);) {
    if (!router_.has_current_lines(front)) return false;
    if (queue_.has_lines_begun()) {
      when = write_rest_in_hand(waited);
      continue;
    }
    if (queue_.handled() < queue_.in_hand.last && waited < kPatienceForLock) return true;
    // They leave the queue only once they are written, since Python's own lines wait for that.
    std::size_t count = 0;
    queue_.look_ahead([&](const Entry& entry) {
      if (entry.facts.lines_version != front.facts.lines_version) return false;
      when = when_to_write(StandardLines(entry.lines), waited);
      if (when != When::Now) return false;
      router_.write_lines(entry, StandardLines(entry.lines));
      return ++count != 0;
    });
    if (count == 0) break;
    writer_.write_all();
    while (count-- != 0 && queue_.front(front)) queue_.pop();
    when = When::Now;
  }
  return when == When::Later;
}

int OverdueLines::full_outlet_in_hand() {
  const TimedGuard reading(queue_.reading(), 0);
  Entry front{};
  if (!reading || !queue_.has_lines_begun() || !queue_.front(front)) return -1;
  StandardLines lines(front.lines);
  for (std::size_t i = 1; i < queue_.in_hand.lines_begun; ++i) lines.pop();
  Target& target = writer_.sinks()[lines.front().sink]->target();
  std::size_t room = 0;
  return target.prepare(0, room) == EAGAIN ? target.outlet() : -1;
}

bool OverdueLines::finish_lines_in_hand(Nanoseconds deadline) {
  if (queue_.reading().held_by_this_thread()) return true;
  for (bool is_first = true; monotonic_now() < deadline; is_first = false) {
    if (!is_first) sleep_for(kMillisecond);
    const TimedGuard reading(queue_.reading(), deadline);
    if (!reading || !queue_.has_lines_begun()) return true;
    // The signal may have come before this thread's write, and twice is better than never.
    if (queue_.in_hand.thread == syscall(SYS_gettid)) {
      --queue_.in_hand.lines_begun;
      queue_.in_hand.thread = 0;
    }
    When when = When::Now;
    while (when == When::Now && queue_.has_lines_begun()) when = write_rest_in_hand(kNever);
    if (when != When::Later) return true;
  }
  return false;
}

}  // namespace hybridlog::core
