// The C++ exception for which std::terminate() has ended in abort(). No terminate handler is
// installed to learn that, so the program keeps its own.
#pragma once

#include <ucontext.h>

#include "core/base/buffer.h"

namespace hybridlog::core {

// For the handler of SIGABRT. Appends `,"type":"...","text":"..."`, or nothing if the thread is not
// in std::terminate() or has no exception. If the program has a mask, the text is kept only if it
// has been printed as it is.
void append_uncaught_exception(Buffer& json, const ucontext_t& context);

}  // namespace hybridlog::core
