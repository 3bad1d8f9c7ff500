#include "core/capture/output_capture.h"

#include <poll.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <tuple>

#include "core/base/signal_stack.h"
#include "core/capture/line_pipe.h"
#include "core/capture/standard_streams.h"
#include "core/pipeline/route.h"
#include "core/process/process.h"
#include "core/signals/signals.h"
#include "core/sink/bypass.h"
#include "core/sink/target.h"

namespace hybridlog::core {
namespace {

constexpr Nanoseconds kTimeout = 10 * kSecond;
constexpr Nanoseconds kTimeoutInCrash = kSecond / 2;

template <class IsOver>
bool wait_until(const IsOver& is_over, Nanoseconds timeout) {
  if (is_over()) return true;
  for (const Nanoseconds deadline = monotonic_now() + timeout; monotonic_now() < deadline;) {
    sleep_for(kMillisecond / 50);
    if (is_over()) return true;
  }
  return false;
}

int number_of(std::size_t stream) { return static_cast<int>(stream) + 1; }

void flush_stdio() {
  std_cout.flush();
  std_clog.flush();
  std::fflush(stdout);
  std::fflush(stderr);
}

// Towards a pipe, the C library would hold lines back until it had a page of them.
class LineBuffering {
 public:
  void begin() {
    if (__flbf(stdout) != 0 || __fbufsize(stdout) == 1) return;
    // With no new buffer, glibc goes on filling the old one.
    changed_ = std::setvbuf(stdout, buffer_.data(), _IOLBF, buffer_.size()) == 0;
  }

  void end() {
    if (changed_ && isatty(STDOUT_FILENO) == 0) std::setvbuf(stdout, nullptr, _IOFBF, 0);
    changed_ = false;
  }

 private:
  std::array<char, BUFSIZ> buffer_{};
  bool changed_ = false;
} line_buffering;

// Whether a failing process should print what it has captured at this level, as it is. Not if the
// records will be on the terminal anyway, or if the program may mean to hide what they say. Under
// the consumer's lock.
bool needs_showing(const Node& logger, int level, int shown_by_python) {
  const Route route(logger, mirror().screens_all());
  bool has_sinks = false;
  bool has_console = false;
  route.for_each_sink([&](Sink& sink, bool /*may_differ*/) {
    has_sinks = true;
    has_console |= sink.target().is_console() && level >= sink.settings().level;
  });
  const bool is_silenced = route.has_handlers() && !has_sinks && !route.has_python_handlers();
  if (route.may_hide() || is_silenced) return false;
  // What Python has yet to handle is rescued to our sinks, and to stderr only if there are none.
  return level < __atomic_load_n(&logger.level, __ATOMIC_RELAXED) ||
         !(has_sinks ? has_console : level >= shown_by_python);
}

void write_to_terminal(int number, std::string_view text) {
  Target terminal;
  terminal.use_stream(number);
  const auto is_written = [&] {
    std::size_t count = 0;
    int error = terminal.prepare(text.size(), count);
    if (error == 0) error = terminal.write(text, count);
    if (error == 0) text.remove_prefix(count);
    return text.empty() || (error != 0 && error != EAGAIN);
  };
  wait_until(is_written, kTimeoutInCrash / 4);
}

// The pipes belong to the reader while it runs. The methods that control it hold `control_lock`.
class Capture {
 public:
  // Not `= default`, under which `new Capture()` would zero the pipes' buffers.
  Capture() : reader_("hybridlog-stdio", [this] { read_pipes(); }) {}

  Lock control_lock;

  void direct(const Node& logger) {
    if (is_on_.load()) {
      flush_stdio();
      read_to_the_end(kTimeout);
    }
    logger_.store(&logger);
  }

  void set_fate(CapturedFate fate) {
    shown_by_python_ = fate.shown_by_python;
    passes_stdout_ = fate.passes_stdout;
  }

  int start(std::array<int, 2> terminals) {
    std::array<KnownDescriptor, 2> write_ends;
    bool ready = open_pipe(wake_read_end_, wake_write_end_);
    for (std::size_t i = 0; i < 2 && ready; ++i)
      ready = terminals[i] < 0 || pipes_[i].open(write_ends[i]);
    const int error = !ready ? errno : reader_.wake() ? 0 : EAGAIN;
    if (error == 0) {
      flush_stdio();
      line_buffering.begin();
      redirect(write_ends, terminals);
    } else {
      close_descriptors();
    }
    for (KnownDescriptor& write_end : write_ends) write_end.close();
    is_on_.store(error == 0);
    return error;
  }

  // Allocates nothing, and logs nothing on this thread.
  void end(bool failing, Nanoseconds timeout) {
    for (std::size_t i = 0; i < 2; ++i) {
      struct stat now{};
      if (fstat(number_of(i), &now) == 0 && bypasses[i].avoids(now))
        dup2(bypasses[i].terminal.get(), number_of(i));
    }
    if (!is_on_.exchange(false)) return;
    read_to_the_end(timeout);
    stop_reader(timeout);
    if (failing) show_last_words();
    for (std::size_t i = 0; i < 2; ++i) pipes_[i].hand_over(bypasses[i].terminal.get());
    close_descriptors();
  }

  // Any thread. A round that was under way may have missed our lines, but the next cannot.
  void catch_up(Nanoseconds timeout) const {
    if (!is_on_.load()) return;
    const std::uint64_t enough = (steps_.load() + 3) & ~std::uint64_t{1};
    wait_until(
        [&] {
          const bool has_input = pipes_[0].has_input() || pipes_[1].has_input();
          const std::uint64_t steps = steps_.load();
          return (!has_input && steps % 2 == 0) || steps >= enough || !reader_.is_running();
        },
        timeout);
  }

  void pause() {
    if (!is_on_.load()) return;
    flush_stdio();  // or the child would write it again
    catch_up(kSecond);
    stop_reader(kSecond);
  }

  void resume() {
    if (is_on_.load()) reader_.wake();
  }

  void close_descriptors() {
    for (LinePipe& pipe : pipes_) pipe.close();
    wake_read_end_.close();
    wake_write_end_.close();
  }

  const Node* logger() const { return logger_.load(); }

 private:
  static void redirect(const std::array<KnownDescriptor, 2>& write_ends,
                       std::array<int, 2> terminals) {
    const TimedGuard no_sink_is_writing(consumer().lock(), monotonic_now() + kStuckTimeout);
    for (std::size_t i = 0; i < 2; ++i) {
      if (terminals[i] < 0) continue;
      bypasses[i].terminal.set(terminals[i]);
      bypasses[i].pipe = write_ends[i].file();
      dup2(write_ends[i].get(), number_of(i));
    }
  }

  void read_pipes() {
    while (!reader_.stopping()) {
      std::array<pollfd, 3> wanted{{{pipes_[0].read_end(), POLLIN, 0},
                                    {pipes_[1].read_end(), POLLIN, 0},
                                    {wake_read_end_.get(), POLLIN, 0}}};
      // If the program has closed our wake-up pipe, a timeout takes its place.
      const bool can_be_woken = wanted[2].fd >= 0 && wake_write_end_.get() >= 0;
      if (!can_be_woken) wanted[2].fd = -1;
      poll(wanted.data(), wanted.size(), can_be_woken ? -1 : 50);
      ++steps_;
      const bool ends_lines = ends_lines_.load();
      if (passes_stdout_.load()) {
        pipes_[0].pass_on(bypasses[0].terminal.get());
      } else {
        pipes_[0].read(logger_.load());
      }
      pipes_[1].read(logger_.load());
      if (ends_lines) {
        for (LinePipe& pipe : pipes_) pipe.end_line(logger_.load());
      }
      if (ends_lines) ends_lines_.store(false);
      ++steps_;
      if (wanted[2].revents != 0) reader_.sleep(kMillisecond / 20);
    }
  }

  // The reader does not sleep while there is a byte in the wake-up pipe.
  template <class Wait>
  void keeping_reader_awake(const Wait& wait) {
    char byte = 0;
    const bool is_sent = wake_read_end_.get() >= 0 && write(wake_write_end_.get(), &byte, 1) == 1;
    wait();
    if (is_sent) std::ignore = read(wake_read_end_.get(), &byte, 1);
  }

  void read_to_the_end(Nanoseconds timeout) {
    if (!reader_.is_running()) return;
    ends_lines_.store(true);
    keeping_reader_awake([&] { wait_until([&] { return !ends_lines_.load(); }, timeout); });
  }

  void stop_reader(Nanoseconds timeout) {
    keeping_reader_awake([&] { reader_.stop(monotonic_now() + timeout); });
  }

  void show_last_words() {
    const TimedGuard guard(consumer().lock(), monotonic_now() + (kSecond / 4));
    for (std::size_t i = 0; i < 2; ++i) {
      const std::string_view words = pipes_[i].recent_output();
      if (words.empty() || !guard || !needs_showing(*logger(), pipes_[i].level(), shown_by_python_))
        continue;
      write_to_terminal(number_of(i), words);
      if (words.back() != '\n') write_to_terminal(number_of(i), "\n");
    }
  }

  std::array<LinePipe, 2> pipes_{{{"<stdout>", 20}, {"<stderr>", 30}}};
  ServiceThread reader_;
  KnownDescriptor wake_read_end_;  // a pipe, since one eventfd cannot be told from another
  KnownDescriptor wake_write_end_;
  std::atomic<int> shown_by_python_{INT_MAX};
  std::atomic<bool> passes_stdout_{false};
  std::atomic<const Node*> logger_{nullptr};
  std::atomic<bool> is_on_{false};
  std::atomic<bool> ends_lines_{false};
  std::atomic<std::uint64_t> steps_{0};  // odd while the reader is in a round
};

// Null until first used. Never freed, since a signal handler may be using it.
std::atomic<Capture*> capture{nullptr};

void start_anew_in_child() {
  capture.load()->close_descriptors();
  capture.store(new Capture);
}

Capture& get_capture() {
  [[maybe_unused]] static const int registered = [] {
    capture.store(new Capture);
    return pthread_atfork(nullptr, nullptr, start_anew_in_child);
  }();
  return *capture.load();
}

template <class Steer>
void control(Nanoseconds timeout, const Steer& apply) {
  Capture* current = capture.load();
  if (current == nullptr || current->control_lock.held_by_this_thread()) return;
  const TimedGuard guard(current->control_lock, monotonic_now() + timeout);
  if (guard) apply(*current);
}

void abandon_output_capture(bool failing) {
  control(2 * kTimeoutInCrash, [&](Capture& current) { current.end(failing, kTimeoutInCrash); });
}

}  // namespace

void direct_captured_output(std::string_view logger) {
  const Node& node = registry().tree.logger(logger);
  Capture& current = get_capture();
  const std::lock_guard guard(current.control_lock);
  current.direct(node);
}

void set_captured_fate(CapturedFate fate) { get_capture().set_fate(fate); }

int start_output_capture(std::array<int, 2> terminals) {
  if (Process::get().environment.handle_signals) {
    if (pthread_self() == mirror().main_thread.load()) add_signal_stack();
    // In front of faulthandler, whose report is then written to the terminal.
    catch_crashes();
    catch_signals_again();
  }
  Process::get().before_exit = end_output_capture;
  Process::get().before_fatal_signal = abandon_output_capture;
  Process::get().has_captured_output = true;
  Capture& current = get_capture();
  const std::lock_guard guard(current.control_lock);
  return current.start(terminals);
}

void end_output_capture(bool failing) {
  control(kTimeout, [&](Capture& current) {
    if (!bypasses[0].terminal.is_set() && !bypasses[1].terminal.is_set()) return;
    current.resume();
    flush_stdio();
    current.end(failing, kTimeout);
    line_buffering.end();
    const TimedGuard no_sink_is_writing(consumer().lock(), monotonic_now() + (2 * kSecond));
    for (Bypass& bypass : bypasses) bypass.terminal.set(-1);
  });
}

void catch_up_with_output(Nanoseconds timeout) {
  if (const Capture* current = capture.load()) current->catch_up(timeout);
}

void pause_output_capture() {
  control(kTimeout, [](Capture& current) { current.pause(); });
}

void resume_output_capture() {
  control(kTimeout, [](Capture& current) { current.resume(); });
}

}  // namespace hybridlog::core
