#include "bindings/watch.h"

#include <algorithm>

namespace hybridlog::bindings {
namespace {

template <class Visit>
void for_each_watched(const Visit& visit) {
  for (Watched* one = state->watches.first.load(); one != nullptr; one = one->next) visit(*one);
}

std::uint32_t version_of(const Watched& watched) {
  // Acquire: pairs with the watcher's count, so the values that are read next are no older.
  return __atomic_load_n(watched.version, __ATOMIC_ACQUIRE);
}

bool is_stale(const Watched& watched) { return version_of(watched) != watched.seen_version.load(); }

// A class that has been changed and not yet used has the version 0, whatever is changed next.
void note_version(Watched& watched, std::uint32_t version) {
  watched.seen_version = version != 0 ? version : UINT32_MAX;
}

const std::uint32_t* find_version(const Watched& watched) {
  PyObject* owner = watched.owner.ptr();
  if (!PyDict_CheckExact(owner)) return &reinterpret_cast<PyTypeObject*>(owner)->tp_version_tag;
#if PY_VERSION_HEX >= 0x030C0000
  return &watched.dict_changes;
#else
  return reinterpret_cast<std::uint32_t*>(&reinterpret_cast<PyDictObject*>(owner)->ma_version_tag);
#endif
}

// Without the GIL a native call does not look for patches, since it might wait for the lock of a
// class or a dict. So the main thread looks right after its own changes, in case it then hangs in
// one.
[[maybe_unused]] void look_soon() {
  Watches& watches = state->watches;
  if (kHasGil || watches.main_thread != PyThread_get_thread_ident() || watches.look_is_scheduled)
    return;
  const auto look = [](void* /*nothing*/) {
    state->watches.look_is_scheduled = false;
    return succeeds(look_for_patches) ? 0 : -1;
  };
  watches.look_is_scheduled = Py_AddPendingCall(look, nullptr) == 0;
}

Watched* start_watching(const py::object& owner, const py::tuple& names) {
  auto* watched = new Watched;
  watched->owner = owner;
  watched->version = find_version(*watched);
  for (const py::handle name : names) watched->names.emplace_back(py::str(name));
#if PY_VERSION_HEX >= 0x030C0000
  const auto count = [](PyDict_WatchEvent, PyObject* dict, PyObject* key, PyObject*) {
    const auto is_key = [key](const py::object& name) {
      return key == nullptr || (PyUnicode_Check(key) && PyUnicode_Compare(key, name.ptr()) == 0);
    };
    const auto count_in = [&](Watched& one) {
      if (one.owner.ptr() != dict) return;
      if (!one.names.empty() && std::none_of(one.names.begin(), one.names.end(), is_key)) return;
      look_soon();
      __atomic_fetch_add(&one.dict_changes, 1, __ATOMIC_SEQ_CST);
    };
    for_each_watched(count_in);
    if (Watched* sys = state->watches.sys.load()) count_in(*sys);
    return 0;
  };
  int& watcher = state->watches.dict_watcher;
  if (watcher < 0) watcher = PyDict_AddWatcher(count);
  if (watcher < 0 || (PyDict_CheckExact(owner.ptr()) && PyDict_Watch(watcher, owner.ptr()) != 0)) {
    throw py::error_already_set();
  }
#endif
#ifdef Py_GIL_DISABLED
  int& type_watcher = state->watches.type_watcher;
  if (type_watcher < 0)
    type_watcher = PyType_AddWatcher([](PyTypeObject*) { return look_soon(), 0; });
  if (type_watcher < 0 ||
      (PyType_Check(owner.ptr()) && PyType_Watch(type_watcher, owner.ptr()) != 0))
    throw py::error_already_set();
#endif
  return watched;
}

// In a class, this also gives it a version.
Found value_in(const Watched& watched, py::handle name) {
  PyObject* owner = watched.owner.ptr();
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
std::uint32_t settled_version(const Watched& watched) {
  if (!watched.names.empty()) value_in(watched, watched.names.front());
  const std::uint32_t version = version_of(watched);
#ifdef Py_GIL_DISABLED
  // A watcher is called before the change, under the dict's lock. This waits for the change.
  Py_BEGIN_CRITICAL_SECTION(watched.owner.ptr());
  Py_END_CRITICAL_SECTION();
#endif
  return version;
}

std::vector<py::object> values_in(const Watched& watched) {
  std::vector<py::object> values;
  values.reserve(watched.names.size());
  for (const py::object& name : watched.names)
    values.push_back(py::reinterpret_borrow<py::object>(value_in(watched, name)));
  return values;
}

// If a slower thread then puts older values in their place, it puts the older version back too.
void take_in(Watched& watched) {
  const std::uint32_t version = settled_version(watched);
  std::vector<py::object> values = values_in(watched);
  const auto is_same = [](const py::object& one, const py::object& other) { return one.is(other); };
  const Locked locked;
  if (values.empty() ||
      !std::equal(values.begin(), values.end(), watched.values.begin(), is_same)) {
    state->watches.replaced.emplace_back().swap(watched.values);
    watched.values.swap(values);
    ++state->watches.patches_found;
  }
  note_version(watched, version);
}

void take_in_streams(Watched& sys) {
  const std::uint32_t version = settled_version(sys);
  const Found out = value_in(sys, state->names.stdout_);
  const Found error = value_in(sys, state->names.stderr_);
  const Locked locked;
  if (version != version_of(sys)) return;  // another thread may have noted newer ones
  state->watches.current_streams[1] = out.ptr();
  state->watches.current_streams[2] = error.ptr();
  note_version(sys, version);
}

}  // namespace

// Two threads may each add the same owner, which does no harm.
void watch(const py::object& owner, const py::tuple& names) {
  bool is_known = false;
  for_each_watched([&](const Watched& one) { is_known = is_known || one.owner.is(owner); });
  if (is_known) return;
  Watched* watched = start_watching(owner, names);
  note_version(*watched, settled_version(*watched));
  watched->values = values_in(*watched);
  const Locked locked;
  watched->next = state->watches.first.load();
  state->watches.first = watched;
}

void watch_stream(int descriptor, py::handle expected) {
  Watches& watches = state->watches;
  if (watches.sys == nullptr)
    watches.sys = start_watching(py::module_::import("sys").attr("__dict__"),
                                 py::make_tuple("stdout", "stderr"));
  watches.expected_streams.at(static_cast<std::size_t>(descriptor)) = expected.ptr();
  look_for_patches();
}

bool has_unfollowed_patches() {
  return state->watches.patches_followed != state->watches.patches_found;
}

bool may_have_changed() {
  std::uint32_t differences = 0;
  for_each_watched([&](const Watched& one) { differences |= version_of(one) ^ one.seen_version; });
  return differences != 0 || has_unfollowed_patches();
}

template <int Descriptor>
bool is_expected_stream() {
  const Watches& watches = state->watches;
  const Watched* sys = watches.sys.load();
  return sys != nullptr && !is_stale(*sys) &&
         watches.current_streams[Descriptor] == watches.expected_streams[Descriptor];
}
template bool is_expected_stream<1>();
template bool is_expected_stream<2>();

bool look_for_patches() {
  Watches& watches = state->watches;
  if (Watched* sys = watches.sys.load(); sys != nullptr && is_stale(*sys)) take_in_streams(*sys);
  if (!may_have_changed()) return false;
  for_each_watched([](Watched& one) {
    if (is_stale(one)) take_in(one);
  });
  return has_unfollowed_patches();
}

// Even if another thread is at it, since this one must not go on before that is done.
void follow_patches() {
  if (!look_for_patches()) return;
  Watches& watches = state->watches;
  const std::uint64_t found = watches.patches_found;
  write_locked(watches.replaced, {});
  state->parts.are_templates_outdated = true;  // they hold levels' names
  call(state->package.follow_patches);
  const Locked locked;
  watches.patches_followed = std::max(watches.patches_followed.load(), found);
}

}  // namespace hybridlog::bindings
