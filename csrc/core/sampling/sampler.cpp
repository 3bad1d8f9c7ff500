#include "core/sampling/sampler.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/base/kernel_files.h"
#include "core/sampling/hash.h"
#include "core/stacks/python_threads.h"
#include "core/stacks/stopped_thread.h"

namespace hybridlog::core {
namespace {

constexpr Nanoseconds kPeriod = 50 * kMillisecond;
constexpr Nanoseconds kBriefWait = 5 * kMillisecond;
constexpr std::int64_t kSamplesInLine = 100;
constexpr std::int64_t kFewestInFile = 20;
constexpr std::uint64_t kWritesToForgetCode = 4;
// A thread that sleeps on is looked at less and less often, down to twice a second.
constexpr std::int64_t kSleptForEachSkip = 16;
constexpr std::int64_t kLongestStride = 10;
// Quick steps are thinned to two a second, after the first thousand or so.
constexpr Nanoseconds kCostOfStep = 500 * kMillisecond;
constexpr Nanoseconds kCreditForSteps = 1000 * kCostOfStep;

}  // namespace

Sampler::Sampler(SamplerInput& input, const std::string& path, const std::string& id)
    : input_(input),
      file_(path, id),
      instant_((wall_now() / kPeriod) + 1),
      due_(time_of(instant_)) {}

// Anywhere in its period, or a loop of 100 ms would always be seen at the same two places.
Nanoseconds Sampler::time_of(std::int64_t instant) const {
  const auto within = static_cast<Nanoseconds>(mix(static_cast<std::uint64_t>(instant)) >> 32);
  return (instant * kPeriod) + (within % kPeriod) - wall_less_monotonic_;
}

void Sampler::act(const PythonStacks* python, std::uint64_t main) {
  const std::optional<FirstLook> first = std::exchange(first_look_, std::nullopt);
  if (python != nullptr && first) {
    look_again(*python, *first);
  } else if (python != nullptr && monotonic_now() - due_ < kPeriod / 2 &&
             find_thread(*python, main)) {
    look(*python);
  }
  if (first_look_) {
    due_ = monotonic_now() + kBriefWait;
  } else {
    take_steps();
    plan_next();
  }
}

void Sampler::plan_next() {
  const std::int64_t slept = asleep_at_ ? instant_ - asleep_since_ : 0;
  instant_ += std::clamp<std::int64_t>(slept / kSleptForEachSkip, 1, kLongestStride);
  const std::int64_t now = (monotonic_now() + wall_less_monotonic_) / kPeriod;
  if (now - instant_ > SampleFile::kLongestGap / 2) {  // the process was stopped
    write(false);
    asleep_at_.reset();
  }
  instant_ = std::max(instant_, now - 1);
  due_ = time_of(instant_);
}

bool Sampler::find_thread(const PythonStacks& python, std::uint64_t main) {
  if (thread_.ident == main && python_.has_frames()) return true;
  const int before = thread_.kernel_id;
  if (thread_.state != 0 && python.read_thread(thread_.state, thread_) && thread_.ident == main &&
      thread_.kernel_id == before) {
    return true;
  }
  system_call_.close();
  scheduling_.close();
  asleep_at_.reset();
  const auto is_main = [&](const PythonThread& thread) { return thread.ident == main; };
  thread_ = PythonThreads(&python).find(is_main).value_or(PythonThread{});
  return thread_.state != 0;
}

// The files stay open, since each open() would borrow a number that the program may count on.
std::string_view Sampler::read(KnownDescriptor& file, std::string_view name) {
  const int number = file.get_or_open(thread_file(thread_.kernel_id, name).data(), O_RDONLY);
  constexpr std::size_t kLongest = 256;
  const ssize_t size = text_.reserve(kLongest) ? pread(number, text_.data(), kLongest, 0) : 0;
  return {text_.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

void Sampler::look(const PythonStacks& python) {
  const Nanoseconds now = monotonic_now();
  const Nanoseconds passed = now - std::exchange(looked_at_, now);
  const Nanoseconds before = std::exchange(thread_time_, time_used_by(thread_.kernel_id));
  // Then the kernel's files have nothing to add.
  has_run_throughout_ = std::abs(passed - (thread_time_ - before)) < kMillisecond / 2;
  const std::string_view call = has_run_throughout_ ? "" : read(system_call_, "/syscall");
  // -1 is for a page fault. In torch's memcpy, that would look like a wait for peers.
  const auto registers = call.substr(0, 2) == "-1" ? std::nullopt : registers_in(call);
  if (registers && asleep_at_ && thread_time_ == before) {
    const SampleFile::Key key = key_of(state_of_sleeping(), stacks_.view());
    while (*asleep_at_ < instant_) file_.add(++*asleep_at_, key);
    return;
  }
  asleep_at_.reset();
  const Address end = python_.read(python, thread_);
  if (registers) native_.read_sleeping(*registers, end);
  const bool is_collecting = input_.is_collecting.load();
  const bool waits = registers || (!is_collecting && native_.read_in_driver(end));
  work_.clear();
  python_.append_json(work_, python, false);
  position_.reset();
  if (native_.has_gpu()) position_ = python_.position(python, waits && native_.is_in_driver());
  if (position_) position_->append_json(work_);
  if (waits) {
    stacks_.clear();
    python_.append_json(stacks_, python, true);
    if (position_) position_->append_json(stacks_);
    native_.append_json(stacks_);
  }
  if (is_collecting) return add("collecting", (waits ? stacks_ : work_).view());
  if (!waits && !is_outside_model()) return add_work();
  const Seen awake = waits ? Seen::InDriver : Seen::Working;
  first_look_ = {registers ? Seen::Asleep : awake, python_.hash()};
  if (registers) take_spare_time();
}

void Sampler::look_again(const PythonStacks& python, const FirstLook& first) {
  if (first.seen == Seen::Asleep && time_used_by(thread_.kernel_id) == thread_time_) {
    add(state_of_sleeping(), stacks_.view());
    asleep_at_ = asleep_since_ = instant_;
    return;
  }
  if (first.seen == Seen::Asleep && !is_outside_model()) return add("waking", stacks_.view());
  const Address end = python_.read(python, thread_);
  // To launch a kernel is work, and to stay in the driver is to wait.
  if (first.seen == Seen::InDriver && python_.hash() == first.frames && native_.read_in_driver(end))
    return add("spinning", stacks_.view());
  if (is_outside_model()) {
    const auto next = python_.position(python, false);
    if (next) next->append_json_as_next(first.seen == Seen::Asleep ? stacks_ : work_, *position_);
  }
  if (first.seen == Seen::Asleep) return add("waking", stacks_.view());
  add_work();
}

// A fifth of the time since the last call, less the processor time that the process took in it.
Nanoseconds Sampler::take_spare_time() {
  const Nanoseconds spare = (monotonic_now() / 5) - read_clock(CLOCK_PROCESS_CPUTIME_ID);
  return spare - std::exchange(spare_, spare);
}

std::string_view Sampler::state_of_sleeping() {
  return take_spare_time() < 0 ? "delegating" : "sleeping";
}

// Whether it has a processor at this very moment says little, as the ranks' samplers all want one.
// So as many samples are called starved as make up the time that it has spent in the queue.
void Sampler::add_work() {
  if (!has_run_throughout_) {
    std::string_view numbers = read(scheduling_, "/schedstat");
    take_word(numbers);
    const auto queued = static_cast<Nanoseconds>(to_number(take_word(numbers)).value_or(0));
    queued_unshown_ += queued - std::exchange(queued_, queued);
    queued_unshown_ = std::clamp(queued_unshown_, -kPeriod, 4 * kPeriod);
  }
  const bool is_starved = queued_unshown_ >= kPeriod / 2;
  if (is_starved) queued_unshown_ -= kPeriod;
  add(is_starved ? "starved" : "running", work_.view());
}

SampleFile::Key Sampler::key_of(std::string_view state, std::string_view stacks) {
  json_.clear();
  for (const std::string_view part : {{R"(,"state":")"}, state, {"\""}, stacks}) json_.append(part);
  return json_.failed() || work_.failed() || stacks_.failed() ? SampleFile::kUnknown
                                                              : file_.key_of(json_.view());
}

void Sampler::add(std::string_view state, std::string_view stacks) {
  file_.add(instant_, key_of(state, stacks));
}

void Sampler::take_steps() {
  // By then a GPU's driver is loaded, and all ranks must know it, or some would seem to work more.
  const std::uint64_t first_steps = std::min<std::uint64_t>(input_.steps.count(), 2) +
                                    std::min<std::uint64_t>(input_.optimizer_steps.count(), 1);
  if (std::exchange(first_steps_, first_steps) != first_steps) native_.forget_libraries();
  if (file_.unwritten() == 0) return;
  const auto take = [&](std::string_view name, StepMarks& marks) {
    marks.take_new([&](StepMarks::Mark mark) {
      if (mark.time < steps_paid_until_) return;
      steps_paid_until_ = std::max(steps_paid_until_, mark.time - kCreditForSteps) + kCostOfStep;
      file_.add_step(name, mark.step, (mark.time + wall_less_monotonic_) / kMillisecond);
    });
  };
  // A script may set its step just once, as it resumes.
  if (input_.steps.count() > 2) {
    take("steps", input_.steps);
  } else {
    take("optimizer_steps", input_.optimizer_steps);
  }
}

bool Sampler::has_enough_to_write() const {
  return !first_look_ && file_.unwritten() >= kSamplesInLine;
}

void Sampler::write(bool may_create) {
  if (!file_.has_written() && file_.unwritten() < kFewestInFile) return;
  take_steps();
  input_.groups.take_all([&](auto group, auto count) { file_.add_group(group, count); });
  file_.write(may_create);
  if (++writes_ % kWritesToForgetCode == 0) python_.forget();
}

void Sampler::close_files() {
  for (KnownDescriptor* file : {&system_call_, &scheduling_}) file->close();
  native_.close();
  file_.close();
}

}  // namespace hybridlog::core
