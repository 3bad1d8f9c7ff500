// Records the events that are for `hybridlog report` alone. A forked child has its own.
#pragma once

#include <ucontext.h>

#include "core/evidence/allowance.h"
#include "core/evidence/status_file.h"
#include "core/pipeline/event.h"
#include "core/pipeline/mirror.h"
#include "core/pipeline/pipeline.h"

namespace hybridlog::core {

// All of this is safe in a signal handler.
class Evidence {
 public:
  Evidence(Pipeline& pipeline, const Mirror& mirror, bool may_use_signals)
      : consumer_(pipeline.consumer), mirror_(mirror), may_use_signals_(may_use_signals) {}

  // Appends the keys `threads` and `libraries`, unless another thread is too long about its own.
  // See SnapshotRequest for the last two.
  void append_stacks(Buffer& out, const ucontext_t* interrupted = nullptr, bool is_raised = false);
  // Has whoever is at that make do with what needs no waiting.
  void hurry() { deadline_.store(0); }
  // Whether threads still handle exceptions with all the texts that these stacks have.
  bool are_still_handled(std::string_view stacks);

  // Under the consumer's lock. Lays the event out in `line`, and adds that to rank<N>.jsonl if the
  // allowance has room.
  bool add(EvidenceKind kind, const Event& event, Buffer& line);
  bool add(EvidenceKind kind, std::string_view line);

  // While it is set, stacks have no exception's text.
  std::atomic<bool> withholds_texts{false};
  // Until then the allowance has no room for a signal that is survived, so its stacks are not
  // taken.
  std::atomic<Nanoseconds> no_signals_until{0};
  Allowance allowance;
  StatusFile status;

 private:
  Consumer& consumer_;
  const Mirror& mirror_;
  const bool may_use_signals_;  // to take the stacks of running threads
  Lock taking_stacks_;
  std::atomic<Nanoseconds> deadline_{0};
};

}  // namespace hybridlog::core
