#include "core/sampling/python_outline.h"

#include <algorithm>

#include "core/format/numbers.h"
#include "core/sampling/hash.h"

namespace hybridlog::core {
namespace {

// An import or a compilation would give a new outline at each sample.
constexpr std::array<std::string_view, 3> kHideCallees{"<frozen importlib._bootstrap",
                                                       "/torch/_dynamo/convert_frame.py",
                                                       "/torch/_inductor/compile_fx.py"};
constexpr std::array<std::string_view, 3> kRunModel{"/torch/nn/modules/", "/torch/autograd/",
                                                    "/torch/_inductor/"};

std::uint64_t hash_of(PythonFrame frame) {
  return mix(mix(frame.code) + static_cast<std::uint64_t>(frame.offset));
}

void append_offsets(Buffer& out, std::string_view key, const Position& position) {
  for (const std::string_view part : {{",\""}, key, {"\":["}}) out.append(part);
  for (std::size_t i = 0; i < position.count; ++i) {
    if (i != 0) out.append(',');
    append_decimal(out, position.offsets[i]);
  }
  out.append(']');
}

}  // namespace

void Position::append_json(Buffer& out) const {
  append_offsets(out, "position", *this);
  if (is_in_model) out.append(R"(,"in_model":true)");
}

void Position::append_json_as_next(Buffer& out, const Position& first) const {
  if (count != first.count || offsets != first.offsets) append_offsets(out, "next_position", *this);
}

Address PythonOutline::read(const PythonStacks& python, const PythonThread& thread) {
  return python.list_frames(thread, frames_);
}

std::uint64_t PythonOutline::hash() const {
  std::uint64_t all = 0;
  for (const PythonFrame frame : frames_) all = mix(all + hash_of(frame));
  return all;
}

void PythonOutline::append_json(Buffer& out, const PythonStacks& python, bool waits) {
  out.append(R"(,"python":[)");
  const std::size_t start = out.size();
  std::array<std::uint64_t, PythonFrames::kMost> folders{};
  auto* end = folders.begin();
  std::optional<std::uint32_t> peer;
  for (const PythonFrame frame : frames_) {
    const Known& known = look_up(python, frame);
    if (waits && known.is_transfer && !peer) peer = python.read_argument(frame, 1);
    if (known.hides_callees) {
      out.resize(start);
      end = folders.begin();
    }
    if (!waits && !known.tells_of_work) continue;
    if (known.json_size == 0 || std::find(folders.begin(), end, known.folder) != end) continue;
    *end++ = known.folder;
    if (out.size() != start) out.append(',');
    out.append({json_.data() + known.json_at, known.json_size});
  }
  out.append(']');
  if (!peer) return;
  out.append(R"(,"peer":)");
  append_decimal(out, *peer);
}

std::optional<Position> PythonOutline::position(const PythonStacks& python, bool waits_for_gpu) {
  if (frames_.count == PythonFrames::kMost) return {};  // some are missing
  const auto outermost = std::make_reverse_iterator(frames_.end());
  // Of an optimizer's frames only the innermost count, since its closure may be the whole step.
  const PythonFrame* caller = frames_.begin();
  while (caller != frames_.end() && look_up(python, *caller).is_optimizers) ++caller;
  const auto past = std::make_reverse_iterator(caller);
  const auto end = std::find_if(outermost, past, [&](PythonFrame frame) {
    const Known& known = look_up(python, frame);
    return known.runs_model || known.hides_callees;
  });
  Position position;
  position.is_in_model = end != past ? look_up(python, *end).runs_model : caller != frames_.begin();
  for (auto frame = outermost; frame != end; ++frame) {
    if (std::find(in_loop_.begin(), in_loop_.end(), frame->code) == in_loop_.end()) {
      if (!position.is_in_model && !waits_for_gpu) break;
      in_loop_[added_to_loop_++ % in_loop_.size()] = frame->code;
    }
    position.offsets[position.count++] = frame->offset;
  }
  return position;
}

void PythonOutline::forget() {
  known_.fill({});
  json_.clear();
}

const PythonOutline::Known& PythonOutline::look_up(const PythonStacks& python, PythonFrame frame) {
  Known& known = known_[(hash_of(frame) >> 32) % known_.size()];
  if (known.frame.code != frame.code || known.frame.offset != frame.offset) {
    known = {frame};
    reading_ = &known;
    python.visit_frame(frame, *this);
  }
  return known;
}

void PythonOutline::frame(PythonText file, int line, PythonText function) {
  const std::string_view path = utf8_of(file);
  const std::string_view folder = path.substr(0, path.rfind('/'));
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  const bool is_call_of_peers =
      has("/distributed/") && folder.find("/distributed/") == std::string_view::npos;
  reading_->folder = core::hash_of(folder);
  reading_->hides_callees = std::any_of(kHideCallees.begin(), kHideCallees.end(), has);
  const bool is_platforms = has("-packages/torch/") || has("/hybridlog/_") || has("<frozen runpy>");
  reading_->tells_of_work =
      reading_->hides_callees || !is_platforms || has("/utils/data/") || is_call_of_peers;
  reading_->runs_model = std::any_of(kRunModel.begin(), kRunModel.end(), has);
  reading_->is_optimizers = has("/torch/optim/");
  if (has("/distributed/distributed_c10d.py")) {
    const std::string_view verb = utf8_of(function).substr(0, 4);
    reading_->is_transfer = verb == "send" || verb == "recv";
  }
  reading_->json_at = static_cast<std::uint32_t>(json_.size());
  append_frame(json_, file, line, function);
  if (!json_.failed())
    reading_->json_size = static_cast<std::uint32_t>(json_.size()) - reading_->json_at;
}

}  // namespace hybridlog::core
