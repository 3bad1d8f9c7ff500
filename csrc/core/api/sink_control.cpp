#include "core/api/parts.h"
#include "core/base/own_pipe.h"

namespace hybridlog::core {
namespace {

// How long we wait for a reader that takes nothing, where no Python caller does the waiting. After
// that the lines are buffered, and nobody waits again until the reader moves.
constexpr Nanoseconds kWriteTimeout = kSecond / 4;
constexpr Nanoseconds kCloseTimeout = 2 * kSecond;
// What a buffered sink may hold before a Python caller waits for its reader.
constexpr std::size_t kMostBuffered = std::size_t{1} << 20;

bool must_wait(const Sink& sink) {
  const Backlog& backlog = sink.backlog();
  if (!sink.settings().buffered) return !backlog.empty();
  return backlog.size() > kMostBuffered && backlog.waits_for_reader();
}

// Under the consumer's lock, by a caller that may wait for a disk.
Sink& sink_of(SinkId id) {
  if (mirror().has_postponed()) consumer().pass();
  return *Process::get().sinks.at(id);
}

// Under the consumer's lock. A QueueListener's thread may write the main thread's `record`.
void count_line(const Record* record = nullptr) {
  const std::uint64_t main = mirror().main_thread.load();
  ++mirror().activity.lines;
  if (pthread_self() == main ||
      (record != nullptr && record->thread == main && record->pid == getpid())) {
    ++mirror().activity.main;
  }
  watcher().resume();
}

// Another thread may have changed the formatter since the record was read.
bool add_record(Sink& sink, const Record& record, Serial serial) {
  return (record.layout_version == 0 || record.layout_version == sink.settings().layout_version) &&
         pipeline().writer.add(sink, record, serial);
}

template <class Add>
Written write_through(SinkId id, Serial serial, const Add& add) {
  std::unique_lock guard(consumer().lock());
  Sink& sink = sink_of(id);
  bool is_added = false;
  if (sink.settings().buffered) {  // not even a full batch is the caller's to write
    pipeline().writer.without_writing([&] { is_added = add(sink); });
  } else {
    is_added = add(sink);
  }
  if (!is_added) return Written::No;
  consumer().write_sinks(SinkWriter::Which::Unbuffered);
  const bool is_done = !must_wait(sink);
  // A native record never waits long, since the files' lines come after it.
  const bool is_callers_wait = !is_done && serial == 0 && sink.backlog().waits_for_reader();
  guard.release();
  pipeline().hand_over_and_unlock();
  if (is_callers_wait) return Written::OnceRead;
  if (!is_done) pipeline().wait_for_sinks(kNever, kWriteTimeout, id);
  return Written::Yes;
}

// It gives up on what the old target has not taken. Close that first: a disk that hangs must not be
// waited for under config_mutex.
template <class Apply>
void change_target(SinkId id, const Apply& apply) {
  change([=] {
    Sink& sink = *Process::get().sinks.at(id);
    pipeline().writer.close(sink);
    apply(sink);
  });
}

class CoreSinkControl final : public SinkControl {
 public:
  SinkId add_sink() override {
    const SinkId id = ++last_id_;
    change([id] {
      Sinks& sinks = Process::get().sinks;
      sinks.resize(std::max<std::size_t>(sinks.size(), id + 1));
      sinks[id] = std::make_unique<Sink>(id, pipeline().rings.budget, pipeline().rings.counters);
    });
    return id;
  }

  void configure_sink(SinkId id, SinkSettings settings) override {
    if (mirror().is_synchronous) settings.buffered = false;
    // A history is sorted as it is read, and an entry must not pass the definitions that it needs.
    settings.keeps_order = !mirror().is_synchronous && settings.share != Share::History;
    change([=] {
      Process::get().sinks.at(id)->configure(settings);
      registry().tree.note_route_change();
    });
  }

  void use_stream(SinkId id, int descriptor) override {
    close_sink(id);
    // Its owner may close it, and the number then be another file's.
    if (descriptor == STDIN_FILENO || descriptor > STDERR_FILENO)
      descriptor = duplicate(descriptor);
    change_target(id, [=](Sink& sink) { sink.target().use_stream(descriptor); });
  }

  void borrow_stream(SinkId id, int descriptor) override {
    change_target(id, [=](Sink& sink) {
      sink.target().borrow_stream(descriptor);
      registry().tree.note_route_change();
    });
  }

  void use_file(SinkId id, int descriptor, std::string path, std::uint64_t max_bytes, int backups,
                int first_flags) override {
    descriptor = duplicate(descriptor);  // without one, the file is opened again by its name
    if (descriptor >= 0) fcntl(descriptor, F_SETFL, O_APPEND);
    change_target(id, [=](Sink& sink) {
      sink.target().use_file(descriptor, path, max_bytes, backups, first_flags);
    });
    pipeline().as_consumer([id] { pipeline().writer.count_open_file(sink_of(id)); });
  }

  void set_size_cap(SinkId id, std::uint64_t total, bool is_json) override {
    change_target(id, [=](Sink& sink) { sink.target().set_size_cap(total, is_json); });
  }

  history::Opened use_history(SinkId id, std::string path, std::uint64_t capacity,
                              bool is_new_attempt) override {
    const history::Opened opened = history::make_ready(path, capacity, is_new_attempt);
    if (opened.error == 0) change_target(id, [=](Sink& sink) { sink.use_history(path, capacity); });
    return opened;
  }

  void flush_sink(SinkId id) override {
    if (pipeline().catch_up(kNever, kStuckTimeout) && !pipeline().is_stuck()) {
      pipeline().wait_for_sinks(kNever, kCloseTimeout, id);
    }
  }

  void close_sink(SinkId id) override {
    flush_sink(id);
    pipeline().as_consumer([id] {
      pipeline().writer.close(sink_of(id));
      consumer().write_sinks();
    });
  }

  void destroy_sink(SinkId id) override {
    // Handlers die with the interpreter, but their files still get late records and the last event.
    if (mirror().python.load() == nullptr) return;
    pipeline().catch_up(kNever, kStuckTimeout);
    pipeline().as_consumer([id] { sink_of(id).target().close(); });
    change_target(id, [id](Sink& sink) {
      registry().tree.forget(&sink);
      registry().tree.note_route_change();
      Process::get().sinks[id].reset();
    });
  }

  bool is_for_history(std::string_view logger, int level) override {
    const Node* node = registry().tree.find_or_add(logger);
    // One that is below the level as well was handed to Logger.handle(), history or not.
    return node != nullptr && level < node->shown_from.load() &&
           level >= __atomic_load_n(&node->level, __ATOMIC_RELAXED);
  }

  bool try_to_buffer(SinkId id, const Record& record, Serial serial) override {
    Pipeline& stages = pipeline();
    const TimedGuard guard(stages.consumer.lock(), 0);
    if (!guard || mirror().has_postponed()) return false;
    Sink& sink = *Process::get().sinks.at(id);
    bool is_added = false;
    // Under the lock, so the drain cannot park before it has seen the line.
    if (sink.settings().buffered && !must_wait(sink) && stages.wake_drain()) {
      stages.writer.without_writing([&] { is_added = add_record(sink, record, serial); });
    }
    if (is_added) count_line(&record);
    return is_added;
  }

  Written write_record(SinkId id, const Record& record, Serial serial) override {
    const auto add = [&](Sink& sink) {
      count_line(&record);
      return add_record(sink, record, serial);
    };
    return write_through(id, serial, add);
  }

  Written write_line(SinkId id, std::string_view line, int level, Serial serial) override {
    const auto add = [&](Sink& sink) {
      count_line();
      pipeline().writer.add_line(sink, line, level, serial);
      return true;
    };
    return write_through(id, serial, add);
  }

  void write_event(const Event& event) override {
    change([] { mirror().writes_events = true; });
    write_through(0, 0, [&](Sink&) {
      ++mirror().activity.events;
      evidence().write_event(event);
      return true;
    });
  }

  void wait_for_reader(std::optional<SinkId> id, const ReaderWait& wait) override {
    bool is_interrupted = false;
    const auto goes_on = [&] {
      is_interrupted = !wait.goes_on();
      return !is_interrupted;
    };
    pipeline().wait_for_sinks(kNever, kNever, id, {wait.even_if_own, goes_on});
    mirror().exit_timeout = is_interrupted ? 2 * kSecond : kNever;
  }

  bool is_read_here(int descriptor) override { return core::is_read_here(descriptor); }

 private:
  std::atomic<SinkId> last_id_{0};
};

}  // namespace

SinkControl& make_sink_control() { return *new CoreSinkControl; }

}  // namespace hybridlog::core
