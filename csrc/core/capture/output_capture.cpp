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
#include "core/pipeline/way.h"
#include "core/process/process.h"
#include "core/signals/signals.h"
#include "core/sink/detour.h"
#include "core/sink/target.h"

namespace hybridlog::core {
namespace {

constexpr Nanoseconds kPatience = 10 * kSecond;
constexpr Nanoseconds kPatienceInCrash = kSecond / 2;

template <class IsOver>
bool wait_until(const IsOver& is_over, Nanoseconds patience) {
  if (is_over()) return true;
  for (const Nanoseconds deadline = monotonic_now() + patience; monotonic_now() < deadline;) {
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
  const Way way(logger, mirror().screens_all());
  bool has_sinks = false;
  bool has_console = false;
  way.for_each_sink([&](Sink& sink, bool /*may_differ*/) {
    has_sinks = true;
    has_console |= sink.target().is_console() && level >= sink.settings().level;
  });
  const bool is_silenced = way.has_handlers() && !has_sinks && !way.has_python_handlers();
  if (way.may_hide() || is_silenced) return false;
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
  wait_until(is_written, kPatienceInCrash / 4);
}

// The pipes belong to the reader while it runs. The methods that steer it hold `steering`.
class Capture {
 public:
  // Not `= default`, under which `new Capture()` would zero the pipes' buffers.
  Capture() : reader_("hybridlog-stdio", [this] { read_pipes(); }) {}

  Lock steering;

  void direct(const Node& logger) {
    if (is_on_.load()) {
      flush_stdio();
      read_to_the_end(kPatience);
    }
    logger_.store(&logger);
  }

  void set_fate(CapturedFate fate) {
    shown_by_python_ = fate.shown_by_python;
    passes_stdout_ = fate.passes_stdout;
  }

  int start(std::array<int, 2> terminals) {
    std::array<KnownDescriptor, 2> write_ends;
    bool ready = open_pipe(bell_, bell_pull_);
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
  void end(bool failing, Nanoseconds patience) {
    for (std::size_t i = 0; i < 2; ++i) {
      struct stat now{};
      if (fstat(number_of(i), &now) == 0 && detours[i].avoids(now))
        dup2(detours[i].terminal.get(), number_of(i));
    }
    if (!is_on_.exchange(false)) return;
    read_to_the_end(patience);
    stop_reader(patience);
    if (failing) show_last_words();
    for (std::size_t i = 0; i < 2; ++i) pipes_[i].hand_over(detours[i].terminal.get());
    close_descriptors();
  }

  // Any thread. A round that was under way may have missed our lines, but the next cannot.
  void catch_up(Nanoseconds patience) const {
    if (!is_on_.load()) return;
    const std::uint64_t enough = (steps_.load() + 3) & ~std::uint64_t{1};
    wait_until(
        [&] {
          const bool has_input = pipes_[0].has_input() || pipes_[1].has_input();
          const std::uint64_t steps = steps_.load();
          return (!has_input && steps % 2 == 0) || steps >= enough || !reader_.is_running();
        },
        patience);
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
    bell_.close();
    bell_pull_.close();
  }

  const Node* logger() const { return logger_.load(); }

 private:
  static void redirect(const std::array<KnownDescriptor, 2>& write_ends,
                       std::array<int, 2> terminals) {
    const TimedGuard no_sink_is_writing(consumer().lock(), monotonic_now() + kStuckPatience);
    for (std::size_t i = 0; i < 2; ++i) {
      if (terminals[i] < 0) continue;
      detours[i].terminal.set(terminals[i]);
      detours[i].pipe = write_ends[i].file();
      dup2(write_ends[i].get(), number_of(i));
    }
  }

  void read_pipes() {
    while (!reader_.stopping()) {
      std::array<pollfd, 3> wanted{{{pipes_[0].read_end(), POLLIN, 0},
                                    {pipes_[1].read_end(), POLLIN, 0},
                                    {bell_.get(), POLLIN, 0}}};
      // Where the program has closed the bell, a timer has to stand in for it.
      const bool has_bell = wanted[2].fd >= 0 && bell_pull_.get() >= 0;
      if (!has_bell) wanted[2].fd = -1;
      poll(wanted.data(), wanted.size(), has_bell ? -1 : 50);
      ++steps_;
      const bool ends_lines = ends_lines_.load();
      if (passes_stdout_.load()) {
        pipes_[0].pass_on(detours[0].terminal.get());
      } else {
        pipes_[0].read(logger_.load());
      }
      pipes_[1].read(logger_.load());
      if (ends_lines) {
        for (LinePipe& pipe : pipes_) pipe.end_line(logger_.load());
      }
      if (ends_lines) ends_lines_.store(false);
      ++steps_;
      if (wanted[2].revents != 0) reader_.nap(kMillisecond / 20);
    }
  }

  // The reader goes round and round for as long as the bell rings.
  template <class Wait>
  void while_ringing(const Wait& wait) {
    char ring = 0;
    const bool rings = bell_.get() >= 0 && write(bell_pull_.get(), &ring, 1) == 1;
    wait();
    if (rings) std::ignore = read(bell_.get(), &ring, 1);
  }

  void read_to_the_end(Nanoseconds patience) {
    if (!reader_.is_running()) return;
    ends_lines_.store(true);
    while_ringing([&] { wait_until([&] { return !ends_lines_.load(); }, patience); });
  }

  void stop_reader(Nanoseconds patience) {
    while_ringing([&] { reader_.stop(monotonic_now() + patience); });
  }

  void show_last_words() {
    const TimedGuard guard(consumer().lock(), monotonic_now() + (kSecond / 4));
    for (std::size_t i = 0; i < 2; ++i) {
      const std::string_view words = pipes_[i].last_words();
      if (words.empty() || !guard || !needs_showing(*logger(), pipes_[i].level(), shown_by_python_))
        continue;
      write_to_terminal(number_of(i), words);
      if (words.back() != '\n') write_to_terminal(number_of(i), "\n");
    }
  }

  std::array<LinePipe, 2> pipes_{{{"<stdout>", 20}, {"<stderr>", 30}}};
  ServiceThread reader_;
  KnownDescriptor bell_;  // a pipe, since one eventfd cannot be told from another
  KnownDescriptor bell_pull_;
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
void steer(Nanoseconds patience, const Steer& apply) {
  Capture* current = capture.load();
  if (current == nullptr || current->steering.held_by_this_thread()) return;
  const TimedGuard guard(current->steering, monotonic_now() + patience);
  if (guard) apply(*current);
}

void abandon_output_capture(bool failing) {
  steer(2 * kPatienceInCrash, [&](Capture& current) { current.end(failing, kPatienceInCrash); });
}

}  // namespace

void direct_captured_output(std::string_view logger) {
  const Node& node = registry().tree.logger(logger);
  Capture& current = get_capture();
  const std::lock_guard guard(current.steering);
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
  Capture& current = get_capture();
  const std::lock_guard guard(current.steering);
  return current.start(terminals);
}

void end_output_capture(bool failing) {
  steer(kPatience, [&](Capture& current) {
    if (!detours[0].terminal.is_set() && !detours[1].terminal.is_set()) return;
    current.resume();
    flush_stdio();
    current.end(failing, kPatience);
    line_buffering.end();
    const TimedGuard no_sink_is_writing(consumer().lock(), monotonic_now() + (2 * kSecond));
    for (Detour& detour : detours) detour.terminal.set(-1);
  });
}

void catch_up_with_output(Nanoseconds patience) {
  if (const Capture* current = capture.load()) current->catch_up(patience);
}

void pause_output_capture() {
  steer(kPatience, [](Capture& current) { current.pause(); });
}

void resume_output_capture() {
  steer(kPatience, [](Capture& current) { current.resume(); });
}

}  // namespace hybridlog::core
