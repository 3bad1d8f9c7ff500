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

  void pause() override { watcher().pause(); }
  void resume() override { watcher().resume(); }
  void end() override { watcher().end(); }
  void count_collectives(std::uint64_t count) override { watcher().count_collectives(count); }

  void write_evidence(EvidenceKind kind, const Event& event) override {
    Buffer line;
    pipeline().as_consumer([&] {
      if (mirror().has_postponed()) consumer().pass();
      evidence().add(kind, event, line);
      consumer().write_sinks();
    });
    if (kind != EvidenceKind::Stall) return;
    using Part = StatusFile::Part;
    const bool is_tasks = event.json.rfind(R"({"event":"tasks")", 0) == 0;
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
