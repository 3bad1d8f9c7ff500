#include "core/stacks/snapshot.h"

#include <algorithm>

#include "core/base/kernel_files.h"
#include "core/base/text.h"
#include "core/format/numbers.h"
#include "core/stacks/frame_json.h"
#include "core/stacks/native_stack.h"
#include "core/stacks/python_threads.h"
#include "core/stacks/stopped_thread.h"

namespace hybridlog::core {
namespace {

constexpr std::size_t kMostBytes = std::size_t{128} << 10;
constexpr std::size_t kMostBytesWithRepeats = std::size_t{16} << 10;
// Looking through thousands of threads may go on for this long after the request's deadline.
constexpr Nanoseconds kSearchTime = kSecond / 2;
constexpr std::size_t kThreadsAtAnyRate = 256;
// On an accelerator, torch runs backward on these. Python knows them even while they run only C++.
constexpr std::string_view kAutogradThread = "pt_autograd_";
constexpr int kTries = 40;
constexpr int kReadingsInMotion = 6;

// Of a buffer that is used as an array.
template <class T>
const T* first(const Buffer& array) {
  return reinterpret_cast<const T*>(array.data());
}
template <class T>
const T* last(const Buffer& array) {
  return reinterpret_cast<const T*>(array.end());
}

bool starts_with(std::string_view text, std::string_view start) {
  return text.rfind(start, 0) == 0;
}

// Writes `"python":[...],"handling":[...]`.
class PythonJson final : public FrameJson {
 public:
  void clear() {
    frames_.clear();
    handling_.clear();
  }
  bool is_empty() const { return frames_.empty() && handling_.empty(); }

  // Keeps what another reading of the same thread agrees with: the outer frames, as a rule.
  void keep_shared(const PythonJson& other) {
    const std::string_view own = frames_.view();
    const std::string_view others = other.frames_.view();
    const auto differing = std::mismatch(own.rbegin(), own.rend(), others.rbegin(), others.rend());
    const auto shared = static_cast<std::size_t>(own.rend() - differing.first);
    if (!own.empty()) frames_.erase(0, std::min(own.find('\n', shared), own.size()));
    if (handling_.view() != other.handling_.view()) handling_.clear();
  }

  void append_to(Buffer& out) {
    if (frames_.failed() || handling_.failed()) clear();
    out.append(R"("python":[)");
    std::replace(frames_.data(), frames_.end(), '\n', ',');
    if (!frames_.empty()) out.append(frames_.view(1));
    out.append(R"(],"handling":[)");
    out.append(handling_.view());
    out.append(handling_.empty() ? "]" : "]}]");
  }

  void frame(PythonText file, int line, PythonText function) override {
    Buffer& out = handling_.empty() ? frames_ : handling_;
    if (handling_.empty()) {
      out.append('\n');
    } else if (out.view().back() != '[') {
      out.append(',');
    }
    append_frame(out, file, line, function);
  }

  void exception(std::string_view type, PythonText text) override {
    handling_.append(handling_.empty() ? R"({"type":)" : R"(]},{"type":)");
    append_json_string(handling_, type);
    handling_.append(R"(,"text":)");
    append_text(handling_, text);
    handling_.append(R"(,"python":[)");
  }

 private:
  Buffer frames_;  // each after a newline, which JSON's strings cannot hold
  Buffer handling_;
};

class Snapshot {
 public:
  Snapshot(Buffer& out, const SnapshotRequest& request) : out_(out), request_(request) {}

  void append() {
    if (!can_peek_) {
      out_.append(R"(,"unreadable":"stacks")");
    } else if (request_.python != nullptr && request_.python->first_thread == nullptr) {
      out_.append(R"(,"unreadable":"python")");
    }
    out_.append(R"(,"threads":[)");
    start_ = out_.size();
    // These two first, in case time or room runs out.
    if (request_.interrupted != nullptr) append_thread(find(own_id_));
    if (main_id_ != own_id_) append_thread(find(main_id_));
    append_other_threads();
    out_.append(R"(],"libraries":)");
    libraries_.append_json(out_);
  }

 private:
  PythonThread find(int id) const {
    PythonThread native;
    native.kernel_id = id;
    return threads_.find([&](const PythonThread& one) { return one.kernel_id == id; })
        .value_or(native);
  }

  // Oldest first. A thread whose frames are those of an earlier one waits for the room that is
  // left, so that a large pool cannot crowd out the thread that matters.
  void append_other_threads() {
    std::size_t count = 0;
    const auto may_go_on = [&](std::size_t most_bytes) {
      return size() < most_bytes && (++count <= kThreadsAtAnyRate ||
                                     monotonic_now() < request_.deadline.load() + kSearchTime);
    };
    Buffer hashes;
    Buffer repeats;
    for (const PythonThread& thread : threads_) {
      if (!may_go_on(kMostBytes)) break;
      const int id = thread.kernel_id;
      if (id == main_id_ || id == own_id_) continue;
      const std::uint64_t hash = request_.python->hash_frames(thread);
      const auto* const end = last<std::uint64_t>(hashes);
      if (std::find(first<std::uint64_t>(hashes), end, hash) == end) {
        hashes.append_object(hash);
        append_thread(thread);
      } else if (hash != 0) {
        repeats.append_object(thread);
      } else if (starts_with(kernels_name(id), kAutogradThread)) {
        append_thread(thread);
      }
    }
    for (const PythonThread* thread = first<PythonThread>(repeats);
         thread != last<PythonThread>(repeats) && may_go_on(kMostBytesWithRepeats); ++thread) {
      append_thread(*thread);
    }
  }

  std::size_t size() const { return out_.size() - start_; }

  std::string_view kernels_name(int id) {
    std::string_view file = read_thread_file(id, "/comm", name_);
    return take_line(file);
  }

  Address read_python(const PythonThread& thread, PythonJson& json) {
    json.clear();
    return thread.state != 0 ? request_.python->visit(thread, json) : 0;
  }

  // One reading of a stack that moves can join frames that never were together.
  void read_python_in_motion(const PythonThread& thread) {
    read_python(thread, python_);
    PythonJson again;
    for (int count = 1; count < kReadingsInMotion; ++count) {
      read_python(thread, again);
      python_.keep_shared(again);
    }
  }

  // Both stacks are of one moment. A thread that will not stand still gets Python's alone.
  Address read_stacks(const PythonThread& thread) {
    if (!can_peek_) return 0;
    if (thread.kernel_id == own_id_) {
      native_.use_in_place(Registers::of(*request_.interrupted), request_.is_raised);
      return read_python(thread, python_);
    }
    for (int tries = 0;
         thread.kernel_id != 0 && tries < kTries && monotonic_now() < request_.deadline; ++tries) {
      const StoppedThread stopped(thread.kernel_id, request_.may_signal);
      if (!stopped.registers()) continue;
      native_.copy(*stopped.registers());
      const Address end = read_python(thread, python_);
      if (stopped.has_not_moved()) return end;
    }
    native_.clear();
    read_python_in_motion(thread);
    return 0;
  }

  void append_thread(const PythonThread& python) {
    ThreadFacts thread{python};
    request_.identify(thread);
    const int id = python.kernel_id;
    const Address end = read_stacks(python);
    // `threading` makes up such a name for a thread that it did not start.
    std::string_view name = thread.name.data();
    if (name.empty() || starts_with(name, "Dummy-")) name = kernels_name(id);
    if (python_.is_empty() && id != own_id_ && !thread.is_main &&
        !starts_with(name, kAutogradThread)) {
      return;
    }
    out_.append(out_.size() == start_ ? R"({"id":)" : R"(,{"id":)");
    append_decimal(out_, id);
    out_.append(R"(,"name":)");
    append_json_string(out_, take_line(name));
    out_.append(thread.is_main ? R"(,"main":true)" : R"(,"main":false)");
    out_.append(id == own_id_ ? R"(,"signalled":true)" : R"(,"signalled":false)");
    out_.append(R"(,"native":)");
    native_.append_json(out_, libraries_, end);
    out_.append(',');
    python_.append_to(out_);
    out_.append('}');
  }

  Buffer& out_;
  const SnapshotRequest& request_;
  const int own_id_ = static_cast<int>(syscall(SYS_gettid));
  const int main_id_ = getpid();
  const bool can_peek_ = can_peek();
  std::size_t start_ = 0;
  const PythonThreads threads_{request_.python};
  Buffer name_;
  Libraries libraries_;
  NativeStack native_;
  PythonJson python_;
};

}  // namespace

void append_snapshot(Buffer& out, const SnapshotRequest& request) {
  Snapshot(out, request).append();
}

void append_handled_exceptions(Buffer& out, const PythonStacks& python) {
  PythonJson json;
  for (const PythonThread& thread : PythonThreads(&python)) {
    json.clear();
    python.visit_handled(thread, json);
    json.append_to(out);
  }
}

}  // namespace hybridlog::core
