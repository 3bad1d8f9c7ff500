// The stacks of Python's threads, as the keys `threads` and `libraries` of docs/run-files.md. Safe
// in a signal handler: it takes no lock of the program's, calls no malloc, and cannot fault.
#pragma once

#include <ucontext.h>

#include <array>
#include <atomic>
#include <functional>

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/stacks/python_stacks.h"

namespace hybridlog::core {

struct ThreadFacts {
  PythonThread python;
  bool is_main = false;
  std::array<char, 64> name{};  // empty if Python has none for it
};

struct SnapshotRequest {
  // Until then it tries to catch threads standing still. Another thread may bring it forward.
  const std::atomic<Nanoseconds>& deadline;
  const PythonStacks* python = nullptr;
  // Fills in what the process knows of a thread that has either of its ids. Capture one pointer at
  // most, which std::function holds without malloc.
  std::function<void(ThreadFacts& thread)> identify;
  const ucontext_t* interrupted = nullptr;  // the caller's own, in a signal handler
  bool is_raised = false;                   // see NativeStack::use_in_place()
  bool may_signal = true;                   // see stopped_thread.h
};

// Appends `,"threads":[...],"libraries":[...]`, after `unreadable` if that applies. One thread at a
// time.
void append_snapshot(Buffer& out, const SnapshotRequest& request);
// Appends each thread's `handling`, and stops no thread for it. The same rule holds.
void append_handled_exceptions(Buffer& out, const PythonStacks& python);

}  // namespace hybridlog::core
