// The few Python frames of a sample: the innermost one from each folder.
//
// That leaves a reader the user's place and what it has called, whoever owns which folder, and a
// program has far fewer such outlines than stacks.
#pragma once

#include <array>

#include "core/stacks/frame_json.h"

namespace hybridlog::core {

// Where a thread is in the program's loop. These show the order of a loop that is too quick for
// that to be seen from one sample to the next.
struct Position {
  // The keys `position` and `in_model`.
  void append_json(Buffer& out) const;
  // The key `next_position`, if the thread has moved.
  void append_json_as_next(Buffer& out, const Position& first) const;

  std::array<std::int64_t, PythonFrames::kMost> offsets{};  // outermost first
  std::size_t count = 0;
  bool is_in_model = false;
};

// For one thread. Nothing here calls malloc.
class PythonOutline final : private FrameJson {
 public:
  // Takes no more than the frames' addresses, so that they are of one moment. Returns what
  // PythonStacks::visit() does.
  Address read(const PythonStacks& python, const PythonThread& thread);
  bool has_frames() const { return frames_.count != 0; }
  // The same for two readings at the same instructions.
  std::uint64_t hash() const;
  // The keys `python` and `peer`. Where in torch a thread is tells what it waits for, but not whose
  // work it does.
  void append_json(Buffer& out, const PythonStacks& python, bool waits);
  std::optional<Position> position(const PythonStacks& python, bool waits_for_gpu);
  // Call it now and then, since another code object may get the address of one that is freed.
  void forget();

 private:
  struct Known {
    PythonFrame frame;
    std::uint64_t folder = 0;
    std::uint32_t json_at = 0;
    std::uint32_t json_size = 0;  // 0 if it could not be read
    bool hides_callees = false;
    bool tells_of_work = true;
    bool is_transfer = false;
    bool runs_model = false;
    bool is_optimizers = false;
  };

  const Known& look_up(const PythonStacks& python, PythonFrame frame);
  void frame(PythonText file, int line, PythonText function) override;
  void exception(std::string_view /*type*/, PythonText /*text*/) override {}

  PythonFrames frames_;
  std::array<Known, 1024> known_;
  // The latest functions that were seen to run the model or to wait for the GPU, or their callers.
  // To follow others would give a position to each path through a library.
  std::array<Address, 64> in_loop_{};
  std::size_t added_to_loop_ = 0;
  Known* reading_ = nullptr;
  Buffer json_;
};

}  // namespace hybridlog::core
