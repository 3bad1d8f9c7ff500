#include "core/api/parts.h"
#include "core/format/format.h"

namespace hybridlog::core {
namespace {

// Without a system call for each line. A forked child has another id, and another queue.
int own_thread_id(const PythonQueue& queue) {
  thread_local const PythonQueue* known_with = nullptr;
  thread_local int id = 0;
  if (std::exchange(known_with, &queue) != &queue) id = static_cast<int>(syscall(SYS_gettid));
  return id;
}

class CoreDelivery final : public Delivery {
 public:
  Taken take_few() override {
    Pipeline& stages = pipeline();
    if (!stages.may_have_records() && !mirror().has_postponed()) return {};
    if (!stages.lock_briefly()) return {false};
    const std::uint64_t before = stages.rings.counters.taken();
    const bool all = consumer().take_few();
    Taken taken{all, stages.rings.counters.taken() != before};
    stages.writer.for_each_unwritten([&](const Sink& sink) {
      taken.has_lines |= !sink.settings().buffered;
      taken.has_lines_for_shared_stream |= sink.settings().shares_stream;
      taken.has_held_lines |= !sink.settings().buffered && sink.backlog().holds_lines();
    });
    consumer().lock().unlock();
    return taken;
  }

  bool catch_up(Nanoseconds deadline, Nanoseconds timeout) override {
    return pipeline().catch_up(deadline, timeout);
  }

  bool wait_for_sinks(Nanoseconds deadline, Nanoseconds timeout) override {
    return pipeline().wait_for_sinks(deadline, timeout);
  }

  void write_unbuffered() override {
    pipeline().as_consumer([] { consumer().write_sinks(SinkWriter::Which::Unbuffered); });
  }

  bool report_drops() override {
    bool were_any = false;
    pipeline().as_consumer([&] { were_any = consumer().report_drops(); });
    return were_any;
  }

  Counts counts() override {
    pipeline().catch_up(kNever, kStuckTimeout);
    Counts counts{};
    const bool is_fresh = pipeline().as_consumer([&] { counts = consumer().counts(); });
    const std::lock_guard guard(config_mutex);
    if (is_fresh) last_counts_ = counts;
    return last_counts_;
  }

  const PythonQueue& queue() override { return pipeline().queue; }

  bool has_thread_logged() override { return pipeline().rings.producers.current() != nullptr; }

  std::uint64_t own_last_entry() override {
    const Producer* producer = pipeline().rings.producers.current();
    return producer != nullptr ? producer->last_queued.load() : 0;
  }

  std::uint64_t oldest_context() override {
    const std::uint64_t current = mirror().context_version.load();
    const std::lock_guard reading(pipeline().queue.reading());
    Entry entry{};
    return pipeline().queue.front(entry) ? entry.facts.context_version : current;
  }

  bool wake_delivery() override { return pipeline().wake_delivery(); }

  void arm_on_return() override {
    if (Producer* producer = pipeline().rings.producers.current()) producer->arm_on_return();
  }

  bool peek(Queued& queued) override {
    PythonQueue& queue = pipeline().queue;
    Entry& entry = queued.entry;
    {
      const std::lock_guard reading(queue.reading());
      if (!queue.front(entry)) return false;
      queued.number = queue.handled() + 1;
      // Copied, since a rescue may free the entry while its handlers run.
      const std::size_t size =
          entry.thread_name.size() + entry.settled.size() + entry.payload.size();
      if (peeked_.size() > Backlog::kBatch) peeked_ = std::string();
      peeked_.assign(entry.thread_name.data(), size);
    }
    const std::string_view copy = peeked_;
    entry.thread_name = copy.substr(0, entry.thread_name.size());
    entry.settled = copy.substr(entry.thread_name.size(), entry.settled.size());
    entry.payload = copy.substr(entry.thread_name.size() + entry.settled.size());
    entry.lines = {};
    return true;
  }

  void render(Queued& queued) override {
    queued.call = registry().sites.resolve(queued.entry.facts.site, queued.entry.payload);
    queued.message = renderer_.render(queued.call, queued.entry.facts.time);
  }

  std::uint64_t take_lines(const Queued& queued, std::uint64_t last,
                           StandardLines& lines) override {
    PythonQueue& queue = pipeline().queue;
    const Entry::Facts& first = queued.entry.facts;
    if (first.lines_version == 0 || !consumer().has_current_lines(queued.entry)) return 0;
    const std::lock_guard reading(queue.reading());
    lines = {};
    std::uint64_t number = queue.handled();
    if (number >= queued.number) return queued.number;  // the core has written them
    if (lines_.size() > Backlog::kBatch) lines_.release();
    lines_.clear();
    queue.look_ahead([&](const Entry& entry) {
      const StandardLines next(entry.lines);
      if (lines_.empty()) {
        lines_.append(entry.lines);
      } else if (entry.facts.lines_version == first.lines_version && next.has_one() &&
                 next.front().sink == StandardLines(lines_.view()).front().sink &&
                 lines_.size() + entry.lines.size() <= first.batch) {
        lines_.append(next.front().text);
        StandardLines::end_line(lines_, 0);
      } else {
        return false;
      }
      return ++number < last && next.has_one() && !lines_.failed();
    });
    if (lines_.failed()) return 0;
    lines = StandardLines(lines_.view());
    queue.in_hand = {queued.number, number};
    return number;
  }

  bool begin_line(std::uint64_t last) override {
    PythonQueue& queue = pipeline().queue;
    const std::lock_guard reading(queue.reading());
    PythonQueue::InHand& in_hand = queue.in_hand;
    const bool is_refused = in_hand.lines_begun == 0 && queue.refuses_new_lines.load();
    in_hand.last = queue.handled() < in_hand.first && !is_refused ? last : 0;
    ++in_hand.lines_begun;
    in_hand.thread = own_thread_id(queue);
    in_hand.has_room_since = kNever;
    return in_hand.last != 0;
  }

  void pop(std::uint64_t number) override {
    PythonQueue& queue = pipeline().queue;
    const std::lock_guard reading(queue.reading());
    Entry entry{};
    while (queue.handled() < number && queue.front(entry)) queue.pop();
  }

  std::string_view to_json(const Record& record) override {
    json_line_.clear();
    json_.append(json_line_, record, scratch_);
    return json_line_.view();
  }

  std::string_view shown_fields(const Record& record) override {
    json_line_.clear();
    append_shown_fields(json_line_, record, scratch_);
    return json_line_.view();
  }

  Value field_value(const Value& raw, double& number) override {
    const FieldValue field(raw, scratch_.text, scratch_.spare);
    if (field.value().tag != Tag::Double) return field.value();
    number = field.value().as<double>();
    return Value::of(Tag::Double, number);
  }

 private:
  Counts last_counts_{};  // under config_mutex
  std::string peeked_;
  Buffer lines_;
  MessageRenderer renderer_;
  JsonLayout json_;
  Buffer json_line_;
  Scratch scratch_;
};

}  // namespace

Delivery& make_delivery() { return *new CoreDelivery; }

}  // namespace hybridlog::core
