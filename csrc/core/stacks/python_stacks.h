// How the core reads Python's stacks. The bindings know the interpreter's structures, and read them
// with peek(), so none of this needs the GIL and all is safe in a signal handler.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/stacks/peek.h"

namespace hybridlog::core {

// The characters of a str, where they lie.
struct PythonText {
  Address characters = 0;
  std::size_t length = 0;
  std::size_t width = 1;
};

struct PythonThread {
  Address state = 0;
  Address next = 0;
  std::uint64_t ident = 0;  // threading.get_ident()
  int kernel_id = 0;
};

// One that is not named yet.
struct PythonFrame {
  Address code = 0;
  std::int64_t offset = 0;  // of the instruction that it is at, in bytes
  Address variables = 0;    // its arguments come first
};

// Innermost first. A deep stack loses its middle, since under an import or a compiler the user's
// own frames are the outermost.
struct PythonFrames {
  static constexpr std::size_t kInnermost = 100;
  static constexpr std::size_t kMost = kInnermost + 28;

  void add(PythonFrame frame) {
    if (count == kMost) {
      std::copy(frames.begin() + kInnermost + 1, frames.end(), frames.begin() + kInnermost);
      --count;
    }
    frames[count++] = frame;
  }
  const PythonFrame* begin() const { return frames.data(); }
  const PythonFrame* end() const { return frames.data() + count; }

  std::array<PythonFrame, kMost> frames;
  std::size_t count = 0;
};

// Is told a thread's frames, and then each exception that it handles with the frames of that.
// Frames come innermost first.
class PythonStackVisitor {
 public:
  virtual void frame(PythonText file, int line, PythonText function) = 0;  // 0: no line
  virtual void exception(std::string_view type, PythonText text) = 0;
  // Memory to work in until the next call, or null.
  virtual char* room_for(std::size_t size) = 0;
};

// All are null for a CPython whose structures are not known.
struct PythonStacks {
  Address (*first_thread)();
  bool (*read_thread)(Address state, PythonThread& thread);
  // Quicker than visit(). It is the same for threads whose inner frames are at the same
  // instructions, unless they handle an exception. It is 0 for one that has no frame.
  std::uint64_t (*hash_frames)(const PythonThread& thread);
  // Returns an address in the native frame that runs the innermost Python one, or 0.
  Address (*visit)(const PythonThread& thread, PythonStackVisitor& visitor);
  // The same, less the thread's own frames.
  void (*visit_handled)(const PythonThread& thread, PythonStackVisitor& visitor);
  // The two halves of visit(), less the exceptions.
  Address (*list_frames)(const PythonThread& thread, PythonFrames& frames);
  void (*visit_frame)(PythonFrame frame, PythonStackVisitor& visitor);
  // Nothing unless it is an int from 0 to about a billion.
  std::optional<std::uint32_t> (*read_argument)(PythonFrame frame, std::size_t index);
};

}  // namespace hybridlog::core
