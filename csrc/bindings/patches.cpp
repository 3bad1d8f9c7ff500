#include "bindings/patches.h"

#include <algorithm>
#include <array>

#include "bindings/stream_layers.h"
#include "bindings/wrappers.h"
#include "core/stacks/peek.h"

namespace hybridlog::bindings {
namespace {

template <class Visit>
void for_each_tracked(const Visit& visit) {
  for (Tracked* one = state->patches.first.load(); one != nullptr; one = one->next) visit(*one);
}

std::uint32_t version_of(const Tracked& tracked) {
  // Acquire: pairs with the watcher's count, so the values that are read next are no older.
  return __atomic_load_n(tracked.version, __ATOMIC_ACQUIRE);
}

bool is_stale(const Tracked& tracked) { return version_of(tracked) != tracked.seen_version.load(); }

// A class that has been changed and not yet used has the version 0, whatever is changed next.
void note_version(Tracked& tracked, std::uint32_t version) {
  tracked.seen_version = version != 0 ? version : UINT32_MAX;
}

const std::uint32_t* find_version(const Tracked& tracked) {
  PyObject* owner = tracked.owner.ptr();
  if (!PyDict_CheckExact(owner)) return &reinterpret_cast<PyTypeObject*>(owner)->tp_version_tag;
#if PY_VERSION_HEX >= 0x030C0000
  return &tracked.dict_changes;
#else
  return reinterpret_cast<std::uint32_t*>(&reinterpret_cast<PyDictObject*>(owner)->ma_version_tag);
#endif
}

// Without the GIL a native call does not look for patches, since it might wait for the lock of a
// class or a dict. So the main thread looks right after its own changes, in case it then hangs in
// one.
[[maybe_unused]] void look_soon() {
  Patches& patches = state->patches;
  if (kHasGil || patches.main_thread != PyThread_get_thread_ident() || patches.look_is_scheduled)
    return;
  const auto look = [](void* /*nothing*/) {
    state->patches.look_is_scheduled = false;
    return succeeds(look_for_patches) ? 0 : -1;
  };
  patches.look_is_scheduled = Py_AddPendingCall(look, nullptr) == 0;
}

Tracked* start_tracking(const py::object& owner, const py::tuple& names) {
  auto* tracked = new Tracked;
  tracked->owner = owner;
  tracked->version = find_version(*tracked);
  for (const py::handle name : names) tracked->names.emplace_back(py::str(name));
#if PY_VERSION_HEX >= 0x030C0000
  const auto count = [](PyDict_WatchEvent, PyObject* dict, PyObject* key, PyObject*) {
    const auto is_key = [key](const py::object& name) {
      return key == nullptr || (PyUnicode_Check(key) && PyUnicode_Compare(key, name.ptr()) == 0);
    };
    const auto count_in = [&](Tracked& one) {
      if (one.owner.ptr() != dict) return;
      if (!one.names.empty() && std::none_of(one.names.begin(), one.names.end(), is_key)) return;
      look_soon();
      __atomic_fetch_add(&one.dict_changes, 1, __ATOMIC_SEQ_CST);
    };
    for_each_tracked(count_in);
    if (Tracked* sys = state->patches.sys.load()) count_in(*sys);
    return 0;
  };
  int& watcher = state->patches.dict_watcher;
  if (watcher < 0) watcher = PyDict_AddWatcher(count);
  if (watcher < 0 || (PyDict_CheckExact(owner.ptr()) && PyDict_Watch(watcher, owner.ptr()) != 0)) {
    throw py::error_already_set();
  }
#endif
#ifdef Py_GIL_DISABLED
  int& type_watcher = state->patches.type_watcher;
  if (type_watcher < 0)
    type_watcher = PyType_AddWatcher([](PyTypeObject*) { return look_soon(), 0; });
  if (type_watcher < 0 ||
      (PyType_Check(owner.ptr()) && PyType_Watch(type_watcher, owner.ptr()) != 0))
    throw py::error_already_set();
#endif
  return tracked;
}

// In a class, this also gives it a version.
Found value_in(const Tracked& tracked, py::handle name) {
  PyObject* owner = tracked.owner.ptr();
  auto* type = reinterpret_cast<PyTypeObject*>(owner);
#ifdef Py_GIL_DISABLED
  return PyDict_CheckExact(owner)
             ? find(owner, name)
             : py::reinterpret_steal<py::object>(_PyType_LookupRef(type, name.ptr()));
#else
  return PyDict_CheckExact(owner) ? PyDict_GetItem(owner, name.ptr())
                                  : _PyType_Lookup(type, name.ptr());
#endif
}

// Values that are read after this are of that version or a later one.
std::uint32_t settled_version(const Tracked& tracked) {
  if (!tracked.names.empty()) value_in(tracked, tracked.names.front());
  const std::uint32_t version = version_of(tracked);
#ifdef Py_GIL_DISABLED
  // A watcher is called before the change, under the dict's lock. This waits for the change.
  Py_BEGIN_CRITICAL_SECTION(tracked.owner.ptr());
  Py_END_CRITICAL_SECTION();
#endif
  return version;
}

std::vector<py::object> values_in(const Tracked& tracked) {
  std::vector<py::object> values;
  values.reserve(tracked.names.size());
  const bool may_be_layer = PyDict_CheckExact(tracked.owner.ptr()) && tracked.names.size() == 1;
  for (const py::object& name : tracked.names) {
    auto value = py::reinterpret_borrow<py::object>(value_in(tracked, name));
    values.push_back(may_be_layer ? without_stand_ins(std::move(value)) : std::move(value));
  }
  return values;
}

// Before 3.12 a dict's version counts any change, and a crash should not lose its values to a new
// sys.excepthook. So the stream's own entry in the dict's table is read too.
#if PY_VERSION_HEX < 0x030C0000
using Entry = std::array<PyObject*, 2>;  // a key and its value

PyObject* const* table_of(const Tracked& tracked) {
  auto* dict = reinterpret_cast<PyDictObject*>(tracked.owner.ptr());
  return reinterpret_cast<PyObject* const*>(__atomic_load_n(&dict->ma_keys, __ATOMIC_ACQUIRE));
}

void find_entry(Tracked& tracked) {
  PyObject* wanted = tracked.names.front().ptr();
  PyObject* key = nullptr;
  for (Py_ssize_t next = 0; key != wanted;) {
    if (PyDict_Next(tracked.owner.ptr(), &next, &key, nullptr) == 0) return;
  }
  std::size_t place = 0;
  while (table_of(tracked)[place] != wanted) ++place;
  tracked.place_in_table = place;
}

// With no GIL, so the table may be freed at any moment.
bool still_has_its_stream(const Tracked& tracked) {
  if (tracked.place_in_table == 0) return false;
  PyObject* stream = Py_None;  // as in a dead reference
  if (const auto* reference = reinterpret_cast<PyWeakReference*>(tracked.reference.load()))
    core::peek(core::address_of(&reference->wr_object), stream);
  PyObject* const* table = table_of(tracked);
  Entry entry{};
  return core::peek(core::address_of(table) + (tracked.place_in_table * sizeof(void*)), entry) &&
         entry == Entry{tracked.names.front().ptr(), stream} && table == table_of(tracked);
}
#else
void find_entry(Tracked& /*tracked*/) {}
bool still_has_its_stream(const Tracked& /*tracked*/) { return false; }
#endif

// CPython gives the same one while that lives. Null if the stream takes none.
py::object weak_reference_to(py::handle stream) {
  const py::error_scope keep_error;
  const bool collects = PY_VERSION_HEX < 0x030C0000 && PyGC_Disable() != 0;  // that runs Python
  PyObject* reference = stream ? PyWeakref_NewRef(stream.ptr(), nullptr) : nullptr;
  PyErr_Clear();
  if (collects) PyGC_Enable();
  return py::reinterpret_steal<py::object>(reference);
}

// A stream with no weak reference is always new, since it may have the address of one that is gone.
void take_in_sys_stream(Tracked& tracked) {
  const std::uint32_t version = settled_version(tracked);
  const Found stream = value_in(tracked, tracked.names.front());
  py::object reference = weak_reference_to(stream);
  const bool is_known = reference || stream.ptr() == Py_None;
  find_entry(tracked);
  const Locked locked;
  const bool is_first_look = tracked.values.empty();
  if (!is_first_look && (!is_known || reference.ptr() != tracked.reference)) ++state->patches.found;
  tracked.reference = reference.ptr();
  tracked.values.resize(1);
  std::swap(tracked.values.front(), reference);
  note_version(tracked, version);
}

// If a slower thread then puts older values in their place, it puts the older version back too.
void take_in(Tracked& tracked) {
  if (tracked.is_sys_stream) return take_in_sys_stream(tracked);
  const std::uint32_t version = settled_version(tracked);
  std::vector<py::object> values = values_in(tracked);
  const auto is_same = [](const py::object& one, const py::object& other) { return one.is(other); };
  const Locked locked;
  if (values.empty() ||
      !std::equal(values.begin(), values.end(), tracked.values.begin(), is_same)) {
    state->patches.replaced.emplace_back().swap(tracked.values);
    tracked.values.swap(values);
    if (!tracked.is_only_for_streams) state->patches.last_in_logging = state->patches.found + 1;
    ++state->patches.found;
  }
  note_version(tracked, version);
}

void take_in_streams(Tracked& sys) {
  const std::uint32_t version = settled_version(sys);
  const Found out = value_in(sys, state->names.stdout_);
  const Found error = value_in(sys, state->names.stderr_);
  const Locked locked;
  if (version != version_of(sys)) return;  // another thread may have noted newer ones
  state->patches.current_streams[1] = out.ptr();
  state->patches.current_streams[2] = error.ptr();
  note_version(sys, version);
}

void add(Tracked* tracked) {
  const Locked locked;
  tracked->next = state->patches.first.load();
  state->patches.first = tracked;
}

// Two threads may each add the same owner, which does no harm.
void track_values(const py::object& owner, const py::tuple& names, bool is_only_for_streams) {
  bool is_known = false;
  for_each_tracked([&](Tracked& one) {
    if (!one.owner.is(owner)) return;
    is_known = true;
    if (!is_only_for_streams) one.is_only_for_streams = false;
  });
  if (is_known) return;
  Tracked* tracked = start_tracking(owner, names);
  tracked->is_only_for_streams = is_only_for_streams;
  note_version(*tracked, settled_version(*tracked));
  tracked->values = values_in(*tracked);
  add(tracked);
}

bool is_any_stale() {
  std::uint32_t differences = 0;
  for_each_tracked([&](const Tracked& one) { differences |= version_of(one) ^ one.seen_version; });
  return differences != 0;
}

}  // namespace

void track(const py::object& owner, const py::tuple& names) { track_values(owner, names, false); }

void track_layer(const py::dict& attributes) {
  track_values(attributes, py::make_tuple(Names::intern("write")), true);
}

void track_sys_stream(const py::str& name) {
  const py::module_ sys = py::module_::import("sys");
  const py::object key = Names::intern(std::string(name).c_str());
  Tracked* tracked = start_tracking(sys.attr("__dict__"), py::make_tuple(key));
  tracked->is_sys_stream = true;
  take_in_sys_stream(*tracked);
  add(tracked);
}

void release_layers() {
  for_each_tracked([](Tracked& one) {
    if (one.names.size() != 1 || !one.names.front().is(state->names.write)) return;
    std::vector<py::object> values(1);
    py::object owner = py::dict();
    const Locked locked;
    one.version = &one.dict_changes;
    note_version(one, one.dict_changes);
    one.values.swap(values);
    std::swap(one.owner, owner);
  });
  write_locked(state->patches.replaced, {});
}

void track_stream(int descriptor, py::handle expected) {
  Patches& patches = state->patches;
  if (patches.sys == nullptr)
    patches.sys = start_tracking(py::module_::import("sys").attr("__dict__"),
                                 py::make_tuple("stdout", "stderr"));
  patches.expected_streams.at(static_cast<std::size_t>(descriptor)) = expected.ptr();
  look_for_patches();
}

bool has_unfollowed_patches() { return state->patches.followed != state->patches.found; }

bool may_have_changed() {
  bool may_differ = false;
  if (is_any_stale()) {
    for_each_tracked([&](const Tracked& one) {
      may_differ = may_differ || (is_stale(one) && !still_has_its_stream(one));
    });
  }
  return may_differ || has_any_wrapper_changed() || has_unfollowed_patches();
}

template <int Descriptor>
bool is_expected_stream() {
  const Patches& patches = state->patches;
  const Tracked* sys = patches.sys.load();
  return sys != nullptr && !is_stale(*sys) &&
         patches.current_streams[Descriptor] == patches.expected_streams[Descriptor];
}
template bool is_expected_stream<1>();
template bool is_expected_stream<2>();

bool look_for_patches() {
  Patches& patches = state->patches;
  if (Tracked* sys = patches.sys.load(); sys != nullptr && is_stale(*sys)) take_in_streams(*sys);
  look_at_wrappers();
  if (!is_any_stale()) return has_unfollowed_patches();
  for_each_tracked([](Tracked& one) {
    if (is_stale(one)) take_in(one);
  });
  return has_unfollowed_patches();
}

// Even if another thread is at it, since this one must not go on before that is done.
void follow_patches() {
  if (!look_for_patches()) return;
  Patches& patches = state->patches;
  const std::uint64_t found = patches.found;
  write_locked(patches.replaced, {});
  if (patches.last_in_logging > patches.followed) {
    state->parts.are_templates_outdated = true;  // they hold levels' names
    call(state->package.follow_patches);
  } else {
    call(state->package.follow_streams);
  }
  const Locked locked;
  patches.followed = std::max(patches.followed.load(), found);
}

}  // namespace hybridlog::bindings
