// Notes what the main thread is doing, 20 times a second, at instants that all ranks share. It only
// reads: it takes no GIL, sends no signal and stops no thread.
#pragma once

#include <atomic>
#include <string>

#include "core/sampling/group_uses.h"
#include "core/sampling/native_outline.h"
#include "core/sampling/python_outline.h"
#include "core/sampling/sample_file.h"
#include "core/sampling/step_marks.h"

namespace hybridlog::core {

// What the program's threads tell the sampler.
struct SamplerInput {
  StepMarks steps;
  StepMarks optimizer_steps;
  GroupUses groups;
  std::atomic<bool> is_collecting{false};  // garbage
};

// For the watcher's thread. Nothing but the constructor calls malloc.
class Sampler {
 public:
  // See SampleFile.
  Sampler(SamplerInput& input, const std::string& path, const std::string& id);

  bool has(const std::string& path, const std::string& id) const { return file_.has(path, id); }
  // When act() should next be called.
  Nanoseconds due() const { return due_; }
  // `main` is the main thread's threading.get_ident(), and `python` is null once it has ended.
  void act(const PythonStacks* python, std::uint64_t main);
  bool has_enough_to_write() const;
  void write(bool may_create);
  void close_files();

 private:
  // A wait is looked at again a moment later, to tell how it goes on. So is work beside a GPU.
  enum class Seen : std::uint8_t { Asleep, InDriver, Working };
  struct FirstLook {
    Seen seen = Seen::Working;
    std::uint64_t frames = 0;
  };

  Nanoseconds time_of(std::int64_t instant) const;
  bool find_thread(const PythonStacks& python, std::uint64_t main);
  std::string_view read(KnownDescriptor& file, std::string_view name);
  void look(const PythonStacks& python);
  void look_again(const PythonStacks& python, const FirstLook& first);
  bool is_outside_model() const { return position_ && !position_->is_in_model; }
  Nanoseconds take_spare_time();
  std::string_view state_of_sleeping();
  void add_work();
  SampleFile::Key key_of(std::string_view state, std::string_view stacks);
  void add(std::string_view state, std::string_view stacks);
  void take_steps();
  void plan_next();

  SamplerInput& input_;
  SampleFile file_;
  // Fixed, so that the instants never go back.
  const Nanoseconds wall_less_monotonic_ = wall_now() - monotonic_now();
  std::int64_t instant_;
  Nanoseconds due_;
  PythonThread thread_;
  KnownDescriptor system_call_;
  KnownDescriptor scheduling_;
  std::optional<FirstLook> first_look_;
  Nanoseconds looked_at_ = 0;
  Nanoseconds thread_time_ = 0;      // its processor time then
  bool has_run_throughout_ = false;  // since the look before
  std::uint64_t first_steps_ = 0;
  std::uint64_t writes_ = 0;
  // The last sample, if that found the thread asleep: its instant, and since when.
  std::optional<std::int64_t> asleep_at_;
  std::int64_t asleep_since_ = 0;
  Nanoseconds spare_ = 0;
  Nanoseconds queued_ = 0;  // for a processor, in all
  Nanoseconds queued_unshown_ = 0;
  Nanoseconds steps_paid_until_ = 0;
  PythonOutline python_;
  NativeOutline native_;
  Buffer work_;    // the stacks of the last sample, as they are given if it works
  Buffer stacks_;  // and if it waits
  std::optional<Position> position_;  // of the last sample, beside a GPU
  Buffer json_;
  Buffer text_;
};

}  // namespace hybridlog::core
