// Records the events that are for `hybridlog report` alone. A forked child has its own.
#pragma once

#include <ucontext.h>

#include <optional>

#include "core/evidence/optimizer_steps.h"
#include "core/evidence/quota.h"
#include "core/evidence/status_file.h"
#include "core/pipeline/event.h"
#include "core/pipeline/mirror.h"
#include "core/pipeline/pipeline.h"
#include "core/sampling/sampler.h"

namespace hybridlog::core {

// All of this is safe in a signal handler.
class Evidence {
 public:
  Evidence(Pipeline& pipeline, const Mirror& mirror, bool may_use_signals)
      : consumer_(pipeline.consumer), mirror_(mirror), may_use_signals_(may_use_signals) {}

  // Appends the keys `threads` and `libraries`, unless another thread's snapshot takes too long.
  // See SnapshotRequest for `interrupted` and `is_raised`.
  void append_stacks(Buffer& out, const ucontext_t* interrupted = nullptr, bool is_raised = false);
  // Tells a snapshot in progress to stop waiting for threads.
  void cut_snapshot_short() { deadline_.store(0); }
  // Whether every exception whose text is in `stacks` is still being handled.
  bool are_still_handled(std::string_view stacks);

  // Under the consumer's lock. Lays the event out in `line`, and adds that to rank<N>.jsonl if the
  // quota has room.
  bool add(EvidenceKind kind, const Event& event, Buffer& line);
  bool add(EvidenceKind kind, std::string_view line);

  // The same for one that is written at once, and goes to the status file if the disk is full.
  void write(EvidenceKind kind, const Event& event, Buffer& line);
  // Likewise, for those that go to both of the rank's files whatever the quota.
  void write_event(const Event& event);

  // The program's main code has ended. The first status that is known holds.
  void note_exit_status(std::optional<int> code);
  // Appends the keys `exit_status`, from then on, and `optimizer_steps`.
  void append_state(Buffer& json) const;

  // While it is set, snapshots leave out the texts of exceptions.
  std::atomic<bool> withholds_texts{false};
  // Before this time the quota has no room for a non-fatal signal, so no stacks are taken for one.
  std::atomic<Nanoseconds> no_signals_until{0};
  OptimizerSteps optimizer_steps;
  SamplerInput for_sampler;
  Quota quota;
  StatusFile status;

 private:
  static constexpr int kStillRuns = -2;
  static constexpr int kUnknownStatus = -1;

  void keep_lost(const Event& event);

  Consumer& consumer_;
  const Mirror& mirror_;
  const bool may_use_signals_;  // to take the stacks of running threads
  std::atomic<int> exit_status_{kStillRuns};
  Lock taking_stacks_;
  std::atomic<Nanoseconds> deadline_{0};
};

}  // namespace hybridlog::core
