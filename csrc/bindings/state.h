// All that the bindings keep. It is never destroyed, so list each new py::object in
// held_objects.cpp. "Locked" marks what the GIL guards, or the lock of locked.h where there is
// none. What is neither marked nor atomic is set at import.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings/locked.h"
#include "bindings/position.h"
#include "core/api/services.h"

namespace hybridlog::bindings {

struct Names {
  static py::object intern(const char* text) { return own(PyUnicode_InternFromString(text)); }

  py::object name = intern("name");
  py::object msg = intern("msg");
  py::object message = intern("message");
  py::object levelname = intern("levelname");
  py::object levelno = intern("levelno");
  py::object pathname = intern("pathname");
  py::object filename = intern("filename");
  py::object module = intern("module");
  py::object exc_info = intern("exc_info");
  py::object exc_text = intern("exc_text");
  py::object stack_info = intern("stack_info");
  py::object lineno = intern("lineno");
  py::object func_name = intern("funcName");
  py::object created = intern("created");
  py::object msecs = intern("msecs");
  py::object relative_created = intern("relativeCreated");
  py::object thread = intern("thread");
  py::object thread_name = intern("threadName");
  py::object task_name = intern("taskName");
  py::object process = intern("process");
  py::object process_name = intern("processName");
  py::object rank = intern("rank");
  py::object local_rank = intern("local_rank");
  py::object world_size = intern("world_size");
  py::object true_rank = intern("_rank");

  py::object acquire = intern("acquire");
  py::object call_handlers = intern("callHandlers");
  py::object disabled = intern("disabled");
  py::object emit = intern("emit");
  py::object filters = intern("filters");
  py::object flush = intern("flush");
  py::object get_ident = intern("get_ident");
  py::object get_message = intern("getMessage");
  py::object handle = intern("handle");
  py::object handlers = intern("handlers");
  py::object is_owned = intern("_is_owned");
  py::object level = intern("level");
  py::object lock = intern("lock");
  py::object make_record = intern("makeRecord");
  py::object parent = intern("parent");
  py::object propagate = intern("propagate");
  py::object release = intern("release");
  py::object route = intern("_route");
  py::object stream = intern("stream");
  py::object stderr_ = intern("stderr");
  py::object stdout_ = intern("stdout");
  py::object write = intern("write");
};

// Locked, since it is looked up again when `logging` is reloaded.
struct Logging {
  py::object module = py::module_::import("logging");
  py::object record_class = module.attr("LogRecord");
  py::object logger_class = module.attr("Logger");
  py::object stream_handler_class = module.attr("StreamHandler");
  py::object file_handler_class = module.attr("FileHandler");
  py::object null_class = module.attr("NullHandler");
  py::object get_logger = module.attr("getLogger");
  py::object level_names = module.attr("_levelToName");
  py::object root = module.attr("root");
  py::object loggers = root.attr("manager").attr("loggerDict");
};

// What the package has handed over. _native.pyi describes each.
struct Package {
  py::dict kept;
  py::object encode_json;
  py::object keep_waiting;
  py::object waits_for_reader;
  py::object may_have_moved_on;
  py::object write_plainly;
  py::object report_write_error;
  py::dict standard_handlers;  // weak references, by their sinks
  py::object follow_patches;
  py::object follow_streams;
  py::object follow_levels;
  py::object plain_make_record = py::none();    // locked
  py::object swap_frame_hook;                   // locked
  py::tuple shared_streams;                     // locked
  py::object assign_to_logger;                  // locked
  py::object look_at_collectives = py::none();  // locked
  std::atomic<int> collectives_wanted{0};
  py::object mirrored_attributes;
  py::object changed_loggers;
  py::object plain_classes;
  py::object list_class;
  py::object list_owners;
  // As the core was last told. The records of any other logger need none of its methods called.
  py::set screened_loggers;
  std::atomic<bool> are_all_screened{true};
  std::atomic<bool> is_call_handlers_wrapped{false};
  std::atomic<bool> tags_python_records{false};
};

// The rank's fields and those of set_context(), for as long as a record may need them.
struct Context {
  std::uint64_t version;
  py::object fields;  // a dict that nobody changes
  std::shared_ptr<const std::string> encoded;
};

// What makes a native record's LogRecord quick to make.
struct RecordParts {
  // These are for the thread that has the turn.
  std::vector<py::object> logger_names;  // by node
  std::vector<py::object> templates;     // by site: a __dict__ with what never changes filled in
  std::pair<std::uint64_t, std::string> last_thread;
  py::object thread;
  py::object thread_name;

  // By site: its template with the present context, and the logger and thread of its last record.
  struct Prepared {
    py::object attributes;
    std::uint32_t logger;
    std::uint64_t thread;
    py::object thread_name;
  };
  std::unordered_map<std::uint32_t, Prepared> prepared;  // locked
  py::object process_name;                               // locked
  std::atomic<double> logging_started{0};
  std::atomic<int> pid{0};
  std::atomic<bool> are_templates_outdated{false};
};

// One thread at a time has the turn to hand the queue's records to their handlers.
struct Turns {
  static constexpr std::uint64_t kNone = UINT64_MAX;

  bool is_taken() const { return holder != 0; }
  bool is_mine() const { return is_taken() && holder == PyThread_get_thread_ident(); }

  std::atomic<unsigned long> holder{0};
  py::object holders_ident;  // the holder's own; as Python has it, which tells green threads apart
  // Not on the holder's stack, which a green thread gives up while it waits.
  // Other threads may read it under the lock, while `record` is set.
  core::Queued queued{};
  py::handle logger;     // locked
  py::handle record;     // locked
  py::object unwritten;  // if its handlers are all plain: a list of those that have yet to write it
  // In its place, if the core has laid the lines out: those yet to be written, and the last entry
  // that they are of.
  core::StandardLines lines;
  std::uint64_t last_with_lines = 0;
  bool is_in_stream = false;

  std::vector<unsigned long> claims;  // locked: threads that are here to handle their own records
  // The delivery thread stays away while the queue stands at `left_at`, from `limit` on, and while
  // a fork is under way. `left_at` changes together with `claims`, under the lock.
  std::atomic<std::uint64_t> left_at{kNone};
  std::atomic<std::uint64_t> limit{kNone};
  std::atomic<int> forks{0};
  std::atomic<int> collectives_asked_for{0};  // the delivery thread's other errand

  // Locked: where a waiting thread last found the queue standing, and for how long.
  std::uint64_t stalled_at = kNone;
  core::WaitTimer stalled;

  // The main thread's own, with or without the GIL.
  bool call_is_scheduled = false;
  bool has_logged_again = false;
  Position logged_at;         // by the first call that the pending call is for
  std::uint64_t overdue = 0;  // the queue's last entry that an earlier pending call has left
};

// A class or a dict in which things can be replaced with no hook firing. See patches.h.
struct Tracked {
  py::object owner;
  std::vector<py::object> names;           // none for "all"
  std::vector<py::object> values;          // locked: those of the names, when last seen
  const std::uint32_t* version = nullptr;  // CPython's word, or its low half, or `dict_changes`
  std::atomic<std::uint32_t> seen_version{UINT32_MAX};
  std::uint32_t dict_changes = 1;  // counted by a watcher, where CPython has those
  Tracked* next = nullptr;
  std::atomic<bool> is_only_for_streams{false};  // a change needs no new look at `logging`

  // For sys.stdout or sys.stderr. Its value is a weak reference, since a program may count on a
  // stream's end.
  bool is_sys_stream = false;
  std::atomic<PyObject*> reference{nullptr};   // the same, for threads with no GIL
  std::atomic<std::size_t> place_in_table{0};  // of its key, in words
};

// Any thread may read the atomics. What is found by looking is written under the lock.
struct Patches {
  std::atomic<Tracked*> first{nullptr};  // it only grows
  // The package has not yet followed every patch while these differ.
  std::atomic<std::uint64_t> found{0};
  std::atomic<std::uint64_t> followed{0};
  std::atomic<std::uint64_t> last_in_logging{0};  // the later ones are only of streams
  // Locked: the values from before those patches, whose ends may run Python.
  std::vector<std::vector<py::object>> replaced;
  std::atomic<bool> is_look_asked_for{false};  // of the delivery thread
  int dict_watcher = -1;
  int type_watcher = -1;  // only without the GIL, like the next two
  std::atomic<unsigned long> main_thread{0};
  bool look_is_scheduled = false;  // the main thread's own

  std::atomic<Tracked*> sys{nullptr};
  // By descriptor, and only ever compared.
  std::array<std::atomic<PyObject*>, 3> current_streams{};
  std::array<std::atomic<PyObject*>, 3> expected_streams{};
};

// See wrappers.h.
struct Wrappers {
  using List = std::vector<std::pair<py::object, Py_ssize_t>>;  // an owner, and its word as it was
  std::atomic<const List*> watched{nullptr};
  std::atomic<int> readers{0};               // of any list
  std::vector<std::unique_ptr<List>> lists;  // locked: the last, and those that may have a reader
};

// Python has not yet heard of every call of Logger::set_level() while these differ.
struct NativeLevels {
  std::atomic<std::uint64_t> set{0};
  std::atomic<std::uint64_t> followed{0};
};

struct State {
  const core::Services& core;
  const Names names{};
  Logging logging{};
  Package package = Package();
  NativeLevels levels{};
  std::deque<Context> contexts{};  // locked
  RecordParts parts{};
  Turns turns{};
  Wrappers wrappers{};
  Patches patches{};
  py::object thread_variables = py::module_::import("_thread").attr("__dict__");
  py::object lock_class = py::module_::import("_thread").attr("RLock");
  py::object record_attributes{};  // a frozenset
  bool is_finalized = false;
};

inline State* state = nullptr;

}  // namespace hybridlog::bindings
