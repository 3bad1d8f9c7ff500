// Lets Python finalize, as it exits, the objects that only the bindings' state still holds.
//
// Through a logger's filter, say, these lead to the program's own variables, and among them to a
// file that was never closed.
#pragma once

#include "bindings/state.h"

namespace hybridlog::bindings {

void give_up_held_objects_at_exit();

}  // namespace hybridlog::bindings
