// Gives the queue's oldest record to its handlers. All of this is for the thread that has the turn.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

// Pops it too. Throws only what is no Exception, such as KeyboardInterrupt.
// Entries up to `last` may be dealt with in the same go.
void handle(core::Queued& queued, std::uint64_t last);

// For a signal handler or a finalizer that logs in the middle of handle(): completes the record in
// the place of that call. False, with nothing done, unless all its handlers are plain standard
// ones.
bool complete_interrupted();

}  // namespace hybridlog::bindings
