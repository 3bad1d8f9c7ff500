#include "core/api/parts.h"
#include "core/signals/signals.h"

namespace hybridlog::core {
namespace {

class CoreEvidenceControl final : public EvidenceControl {
 public:
  void watch(std::optional<WatcherSettings> settings) override {
    if (settings) {
      also_catch_other_endings();
      settings->after_each_look = keep_signal_handlers_in_front;
    }
    watcher().watch(std::move(settings));
  }

  void before_fork() override { watcher().expect_fork(); }
  void before_exec() override {
    watcher().pause();
    evidence().status.remove();
  }
  void note_exit_status(std::optional<int> code) override { evidence().note_exit_status(code); }
  void resume() override { watcher().resume(); }
  void end() override { watcher().end(); }
  void count_collectives(std::uint64_t count) override { watcher().count_collectives(count); }
  void note_group_in_use(std::uint32_t group) override { evidence().for_sampler.groups.add(group); }
  void note_optimizer_step(std::uint64_t count) override {
    if (evidence().optimizer_steps.note(count))
      evidence().for_sampler.optimizer_steps.add(static_cast<std::int64_t>(count));
  }
  void note_collection(bool has_begun) override {
    evidence().for_sampler.is_collecting.store(has_begun);
  }
  std::uint64_t optimizer_steps() override { return evidence().optimizer_steps.of_busiest(); }

  void write_evidence(EvidenceKind kind, const Event& event) override {
    Buffer line;
    pipeline().as_consumer([&] {
      if (mirror().has_postponed()) consumer().pass();
      evidence().write(kind, event, line);
    });
    if (kind != EvidenceKind::Stall) return;
    using Part = StatusFile::Part;
    const bool is_tasks = event.name() == "tasks";
    watcher().show_beside_stall(is_tasks ? Part::Tasks : Part::Collectives, line.view());
  }

  void show_exception(std::optional<Event> event) override {
    Buffer line;
    if (event) pipeline().as_consumer([&] { consumer().lay_out_event(line, *event); });
    evidence().status.set(StatusFile::Part::Exception, line.view());
  }

  void withhold_exception_texts(bool withholds) override {
    evidence().withholds_texts.store(withholds);
  }

  void set_exit_timer(Nanoseconds timeout) override { Process::get().exit_timer().set(timeout); }
};

}  // namespace

EvidenceControl& make_evidence_control() { return *new CoreEvidenceControl; }

}  // namespace hybridlog::core
