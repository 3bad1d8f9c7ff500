// What Python adds to the evidence: its settings, its exceptions, and torch's collectives.
#pragma once

#include "bindings/interpreter.h"

namespace hybridlog::bindings {

void bind_evidence(py::module_& module);

void resume_watcher_after_fork();
void end_watcher_if_interrupted();

// For the watcher, which never takes the GIL: asks the delivery thread to look.
void ask_for_collectives(bool in_detail);
// For that thread. The first needs no GIL.
bool are_collectives_asked_for();
void look_at_collectives();

}  // namespace hybridlog::bindings
