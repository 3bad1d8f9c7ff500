// What the bindings may ask of the core. The two ship together, so this is no part of the ABI, and
// is reached through one exported function.
//
// Any thread may call anything, unless it says otherwise. Call them without the GIL, unless they
// say that they never wait.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/histories.h"
#include "core/capture/output_capture.h"
#include "core/environment/environment.h"
#include "core/evidence/quota.h"
#include "core/evidence/watcher.h"
#include "core/history/opening.h"
#include "core/layout/record.h"
#include "core/pipeline/pipeline.h"
#include "core/registry/settings.h"

namespace hybridlog::core {

// The oldest record in Python's queue. Its views last until the next Delivery::peek().
struct Queued {
  std::uint64_t number;
  Entry entry;
  Call call;
  std::string_view message;  // see Delivery::render()
};

// The life of the interpreter.
class Lifecycle {
 public:
  virtual Environment environment() = 0;
  virtual Levels parse_levels(std::string_view text, std::vector<std::string>& rejected) = 0;
  virtual void attach(const PythonHooks* hooks) = 0;
  // On that thread. Never waits.
  virtual void set_main_thread() = 0;
  // See Pipeline.
  virtual void stop_drain() = 0;
  virtual bool stop_delivery() = 0;
  // After a fork, since a kernel's record cannot start our threads again as a thread's does.
  virtual void resume_polling() = 0;
  // What Python has not handled, and all that follows, goes to our sinks and stderr.
  virtual void detach() = 0;
  // For os._exit(). The alarm ends the process 2 s from now, whatever is stuck by then, unless
  // cancel_exit() has been called. exit_hastily() writes what it can until then.
  virtual void set_exit_alarm(int status) = 0;
  virtual void exit_hastily(int status, bool waits_for_python) = 0;
  virtual void cancel_exit() = 0;
  // See signals.h. Without `now`, signals are caught from the first native record on.
  virtual void catch_termination(bool now) = 0;
  virtual void catch_signals_again(bool others_are_fatal) = 0;
  virtual void keep_signal_handlers_in_front() = 0;
  // See held_output.h. Never waits.
  virtual void show_held_output_at_crash(int real_stderr, int log) = 0;
};

// Configuration. A level holds at once, and a record keeps the rest as it was when it was logged.
class Configuration {
 public:
  virtual void set_logger(std::string_view name, const LoggerSettings& settings) = 0;
  // See Node::native_level. While a logger has one, set_logger() leaves its level alone.
  virtual std::map<std::string_view, int> native_levels() = 0;
  virtual void forget_native_level(std::string_view name, std::optional<int> if_still) = 0;
  virtual void set_tree(int disabled_up_to, bool all_screened,
                        const std::map<int, std::string>& level_names) = 0;
  virtual void set_stderr_mask(bool has_mask) = 0;  // it never waits
  virtual void set_context(int rank, std::string fields, std::uint64_t version) = 0;
  virtual void set_process(std::string name, double logging_started) = 0;
  virtual void set_thread_name(ThreadId thread, std::string name) = 0;
  virtual void forget_thread_name(ThreadId thread) = 0;
  virtual void set_mllog(std::string_view logger, std::string name_space, std::string root_prefix,
                         bool clear_line) = 0;
};

enum class Written : std::uint8_t {
  No,        // the sink's layout cannot do the record
  Yes,       // or it is buffered
  OnceRead,  // the caller is to wait for the reader
};

// Sinks. One that is destroyed must not be in use by another thread.
class SinkControl {
 public:
  virtual SinkId add_sink() = 0;
  virtual void configure_sink(SinkId id, SinkSettings settings) = 0;
  virtual void use_stream(SinkId id, int descriptor) = 0;
  // See Target.
  virtual void borrow_stream(SinkId id, int descriptor) = 0;
  virtual void set_size_cap(SinkId id, std::uint64_t total, bool is_json) = 0;  // see Target
  virtual void use_file(SinkId id, int descriptor, std::string path, std::uint64_t max_bytes,
                        int backups, int first_flags) = 0;
  virtual history::Opened use_history(SinkId id, std::string path, std::uint64_t capacity,
                                      bool is_new_attempt) = 0;
  virtual void flush_sink(SinkId id) = 0;
  virtual void close_sink(SinkId id) = 0;
  virtual void destroy_sink(SinkId id) = 0;
  // Whether a Python record is the history's: see Share. Never waits for the consumer.
  virtual bool is_for_history(std::string_view logger, int level) = 0;
  // write_record() for a buffered sink, if that can be done with no wait.
  virtual bool try_to_buffer(SinkId id, const Record& record, Serial serial) = 0;
  // These three wait for a disk that hangs.
  virtual Written write_record(SinkId id, const Record& record, Serial serial) = 0;
  virtual Written write_line(SinkId id, std::string_view line, int level, Serial serial) = 0;
  virtual void write_event(const Event& event) = 0;
  // Until the sink, or every sink, has written what it holds now, or the wait is not to go on.
  virtual void wait_for_reader(std::optional<SinkId> id, const ReaderWait& wait) = 0;
  virtual bool is_read_here(int descriptor) = 0;  // see own_pipe.h
};

// The evidence for `hybridlog report`: see Watcher and Evidence.
class EvidenceControl {
 public:
  virtual void watch(std::optional<WatcherSettings> settings) = 0;
  virtual void before_fork() = 0;  // never waits
  virtual void before_exec() = 0;
  virtual void note_exit_status(std::optional<int> code) = 0;  // never waits
  virtual void resume() = 0;  // after a fork, or an exec that failed
  virtual void end() = 0;
  virtual void count_collectives(std::uint64_t count) = 0;  // never waits
  virtual void note_group_in_use(std::uint32_t group) = 0;  // never waits
  // Neither waits. See OptimizerSteps.
  virtual void note_optimizer_step(std::uint64_t count) = 0;
  virtual std::uint64_t optimizer_steps() = 0;
  virtual void note_collection(bool has_begun) = 0;  // of garbage; never waits
  virtual void write_evidence(EvidenceKind kind, const Event& event) = 0;
  // Replaces the exception in the status file. Pass std::nullopt to remove it.
  virtual void show_exception(std::optional<Event> event) = 0;
  virtual void withhold_exception_texts(bool withholds) = 0;  // never waits
  virtual void set_exit_timer(Nanoseconds timeout) = 0;       // see ExitTimer
};

// Other people's output: see output_capture.h and torch_capture.h.
class Captures {
 public:
  virtual int duplicate_high(int descriptor) = 0;  // see descriptor.h
  virtual void direct_captured_output(std::string_view logger) = 0;
  virtual void set_captured_fate(CapturedFate fate) = 0;  // never waits
  virtual int start_output_capture(std::array<int, 2> terminals) = 0;
  virtual void end_output_capture(bool failing) = 0;
  virtual void pause_output_capture() = 0;
  virtual void resume_output_capture() = 0;
  virtual void catch_up_with_output(Nanoseconds timeout) = 0;
  virtual void set_torch_capture(bool on) = 0;
  virtual bool find_torch_level() = 0;
  // For writes to sys.stdout (1) and sys.stderr (2). Neither waits. An empty text ends all lines.
  // False if the buffers are so full that the caller should let the consumer catch up.
  virtual std::uint32_t print_site(int descriptor, std::string_view file, int line,
                                   std::string_view function) = 0;
  virtual bool log_printed(std::uint32_t site, std::string_view text) = 0;
};

struct Taken {
  bool all = true;         // no earlier record is left in the rings
  bool any = false;        // this call took some
  bool has_lines = false;  // a sink that is not buffered has lines to write
  bool has_lines_for_shared_stream = false;
  bool has_held_lines = false;  // which wait for Python
};

// Taking records.
class Delivery {
 public:
  // Routes the records logged so far, if they are few. It writes nothing, and waits 1 ms at most.
  virtual Taken take_few() = 0;
  // See Pipeline.
  virtual bool catch_up(Nanoseconds deadline, Nanoseconds timeout) = 0;
  virtual bool wait_for_sinks(Nanoseconds deadline, Nanoseconds timeout) = 0;
  virtual void write_unbuffered() = 0;
  // Reports dropped records now. False if there were none.
  virtual bool report_drops() = 0;
  virtual Counts counts() = 0;

  // None of the rest waits.
  virtual const PythonQueue& queue() = 0;
  virtual bool has_thread_logged() = 0;
  // The number of this thread's newest entry in the queue, or 0.
  virtual std::uint64_t own_last_entry() = 0;
  // No record that is still to be handled has an older context than this.
  virtual std::uint64_t oldest_context() = 0;
  virtual bool wake_delivery() = 0;
  // On the main thread: asks for PythonHooks::thread_logged() after its next record.
  virtual void arm_on_return() = 0;
  // For the one thread that is delivering. pop() removes the entries up to that one, if they have
  // not been rescued meanwhile.
  virtual bool peek(Queued& queued) = 0;
  virtual void render(Queued& queued) = 0;
  virtual void pop(std::uint64_t number) = 0;
  // Takes that entry's lines in hand, if they are current, with those of the next
  // entries up to `last` if they fit into one write. Returns the last one's number, or 0.
  virtual std::uint64_t take_lines(const Queued& queued, std::uint64_t last,
                                   StandardLines& lines) = 0;
  // Before each of those lines is written, for the entries up to `last`. False if the core has
  // written any of them meanwhile.
  virtual bool begin_line(std::uint64_t last) = 0;

  // For one thread at a time; each result lasts until the next call of any of them.
  virtual std::string_view to_json(const Record& record) = 0;
  virtual std::string_view shown_fields(const Record& record) = 0;
  virtual Value field_value(const Value& raw, double& number) = 0;
};

struct Services {
  Lifecycle& life;
  Configuration& config;
  SinkControl& sinks;
  Captures& captures;
  Delivery& delivery;
  Histories& histories;
  EvidenceControl& evidence;
};

}  // namespace hybridlog::core

// Null unless `release` is this core's own. Every release has this name for it, so that bindings
// which find another release's core can say so.
extern "C" HYBRIDLOG_DETAIL_EXPORT const hybridlog::core::Services* hybridlog_private_host(
    const char* release);
