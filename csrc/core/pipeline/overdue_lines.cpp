#include "core/pipeline/overdue_lines.h"

namespace hybridlog::core {
namespace {

// By then a thread that began to write has made its system call, whether or not it has the GIL
// back.
constexpr Nanoseconds kWrittenWithin = 50 * kMillisecond;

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

// A line that stayed in a backlog could be overtaken by Python's next one.
bool OverdueLines::has_room(StandardLines lines, Nanoseconds waited) {
  for (; !lines.empty(); lines.pop()) {
    Sink& sink = *writer_.sinks()[lines.front().sink];
    const std::size_t size = lines.front().text.size();
    std::size_t room = 0;
    if (waited < sink.settings().standard.patience) return false;
    if (sink.backlog().empty() ? sink.target().prepare(size, room) != 0
                               : sink.backlog().size() + size > sink.settings().standard.batch) {
      return false;
    }
  }
  return true;
}

bool OverdueLines::write(Nanoseconds waited) {
  if (queue_.reading().held_by_this_thread()) return false;
  const TimedGuard reading(queue_.reading(), 0);
  if (!reading) return true;
  const PythonQueue::InHand& in_hand = queue_.in_hand;
  for (Entry front{}; queue_.front(front);) {
    if (!router_.has_current_lines(front)) return false;
    if (queue_.handled() < in_hand.last) {
      if (in_hand.lines_begun == 0) return false;  // it waits for the handler's lock
      StandardLines rest(front.lines);
      for (std::size_t i = 0; i < in_hand.lines_begun; ++i) rest.pop();
      if (monotonic_now() - in_hand.begun_at < kWrittenWithin || !has_room(rest, waited))
        return true;
      router_.write_lines(front, rest);
      writer_.write_all();
      queue_.pop();
      continue;
    }
    // They leave the queue only once they are written, since Python's own lines wait for that.
    std::size_t count = 0;
    queue_.look_ahead([&](const Entry& entry) {
      if (entry.facts.lines_version != front.facts.lines_version) return false;
      if (!has_room(StandardLines(entry.lines), waited)) return false;
      router_.write_lines(entry, StandardLines(entry.lines));
      return ++count != 0;
    });
    if (count == 0) return true;
    writer_.write_all();
    while (count-- != 0 && queue_.front(front)) queue_.pop();
  }
  return false;
}

}  // namespace hybridlog::core
