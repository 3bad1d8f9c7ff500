#include "core/stacks/snapshot.h"

#include <algorithm>

#include "core/base/kernel_files.h"
#include "core/base/text.h"
#include "core/format/numbers.h"
#include "core/stacks/native_stack.h"
#include "core/stacks/stopped_thread.h"

namespace hybridlog::core {
namespace {

constexpr std::size_t kMostThreads = 1024;  // also ends a list that has become a circle
constexpr std::size_t kMostBytes = std::size_t{128} << 10;
constexpr int kTries = 40;
constexpr int kReadingsInMotion = 6;

// Writes `"python":[...],"handling":[...]`.
class PythonJson final : public PythonStackVisitor {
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
    out.append('[');
    append(out, file);
    out.append(',');
    if (line > 0) {
      append_decimal(out, line);
    } else {
      out.append("null");
    }
    out.append(',');
    append(out, function);
    out.append(']');
  }

  void exception(std::string_view type, PythonText text) override {
    handling_.append(handling_.empty() ? R"({"type":)" : R"(]},{"type":)");
    append_json_string(handling_, type);
    handling_.append(R"(,"text":)");
    append(handling_, text);
    handling_.append(R"(,"python":[)");
  }

 private:
  void append(Buffer& out, PythonText text) {
    std::array<char, 4096> raw;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const std::size_t wanted = std::min(text.length, raw.size() / text.width) * text.width;
    const std::size_t size = peek_some(text.characters, raw.data(), wanted);
    utf8_.clear();
    for (std::size_t at = 0; at + text.width <= size; at += text.width) {
      std::uint32_t code_point = 0;
      std::memcpy(&code_point, &raw[at], text.width);
      append_code_point(utf8_, code_point);
    }
    append_json_string(out, utf8_.view());
  }

  Buffer frames_;  // each after a newline, which JSON's strings cannot hold
  Buffer handling_;
  Buffer utf8_;
};

class Snapshot {
 public:
  Snapshot(Buffer& out, const SnapshotRequest& request) : out_(out), request_(request) {}

  void append() {
    out_.append(R"(,"threads":[)");
    start_ = out_.size();
    list_threads();
    // These two first, in case time or room runs out.
    const int signalled = request_.interrupted != nullptr ? own_id_ : 0;
    const int main = getpid();
    if (signalled != 0) append_thread(find(signalled));
    if (main != signalled) append_thread(find(main));
    for (const ThreadFacts* thread = first(); thread != last(); ++thread) {
      const int id = thread->python.kernel_id;
      if (id != main && id != own_id_ && out_.size() - start_ < kMostBytes) append_thread(*thread);
    }
    out_.append(R"(],"libraries":)");
    libraries_.append_json(out_);
  }

 private:
  const ThreadFacts* first() const { return reinterpret_cast<ThreadFacts*>(threads_.data()); }
  const ThreadFacts* last() const { return reinterpret_cast<ThreadFacts*>(threads_.end()); }

  void list_threads() {
    Address state = request_.python != nullptr ? request_.python->first_thread() : 0;
    for (std::size_t count = 0; state != 0 && count < kMostThreads; ++count) {
      ThreadFacts thread;
      if (!request_.python->read_thread(state, thread.python)) return;
      request_.identify(thread);
      threads_.append_object(thread);
      state = thread.python.next;
    }
  }

  // A thread that is starting has its creator's ids for a moment. The older state comes later in
  // the list.
  ThreadFacts find(int id) const {
    for (const ThreadFacts* thread = last(); thread != first();) {
      if ((--thread)->python.kernel_id == id) return *thread;
    }
    ThreadFacts native;
    native.python.kernel_id = id;
    request_.identify(native);
    return native;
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

  void append_thread(const ThreadFacts& thread) {
    const int id = thread.python.kernel_id;
    const Address end = read_stacks(thread.python);
    if (python_.is_empty() && id != own_id_ && !thread.is_main) return;
    out_.append(out_.size() == start_ ? R"({"id":)" : R"(,{"id":)");
    append_decimal(out_, id);
    out_.append(R"(,"name":)");
    Buffer kernels_name;
    std::string_view name = thread.name.data();
    if (name.empty()) name = read_thread_file(id, "/comm", kernels_name);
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
  std::size_t start_ = 0;
  Buffer threads_;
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
  PythonThread thread;
  thread.next = python.first_thread();
  for (std::size_t count = 0;
       thread.next != 0 && count < kMostThreads && python.read_thread(thread.next, thread);
       ++count) {
    json.clear();
    python.visit(thread, json);
    json.append_to(out);
  }
}

}  // namespace hybridlog::core
