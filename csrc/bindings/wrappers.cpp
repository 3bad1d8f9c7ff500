#include "bindings/wrappers.h"

#include <sched.h>

#include <algorithm>

namespace hybridlog::bindings {
namespace {

constexpr int kMostYields = 1000;

Py_ssize_t word_of(PyObject* owner) {
  return PyDict_Check(owner)
             ? __atomic_load_n(&reinterpret_cast<PyDictObject*>(owner)->ma_used, __ATOMIC_RELAXED)
             : __atomic_load_n(&reinterpret_cast<PyTypeObject*>(owner)->tp_version_tag,
                               __ATOMIC_RELAXED);
}

}  // namespace

void watch_wrappers(const py::list& owners) {
  auto list = std::make_unique<Wrappers::List>();
  for (const py::handle owner : owners) {
    if (PyType_Check(owner.ptr())) {  // it gets a version when it is used
      _PyType_Lookup(reinterpret_cast<PyTypeObject*>(owner.ptr()), state->names.write.ptr());
    } else if (!PyDict_Check(owner.ptr())) {
      continue;  // a `__dict__` can be anything
    }
    list->emplace_back(py::reinterpret_borrow<py::object>(owner), word_of(owner.ptr()));
  }
  look_at_wrappers();  // the new list must not hide a change
  Wrappers& wrappers = state->wrappers;
  decltype(wrappers.lists) unused;  // their end may run Python, so it comes after the lock's
  const Locked locked;
  wrappers.watched = list->empty() ? nullptr : list.get();
  // Sequentially consistent: a reader that is not counted yet finds the new list.
  // A reader takes nanoseconds, unless it is stuck in a signal handler.
  for (int tries = 0; wrappers.readers != 0 && tries < kMostYields; ++tries) sched_yield();
  if (wrappers.readers == 0) unused.swap(wrappers.lists);
  wrappers.lists.push_back(std::move(list));
}

bool has_any_wrapper_changed() {
  Wrappers& wrappers = state->wrappers;
  if (wrappers.watched == nullptr) return false;
  ++wrappers.readers;
  const Wrappers::List* list = wrappers.watched;
  const auto differs = [](const auto& one) { return word_of(one.first.ptr()) != one.second; };
  const bool has_changed = list != nullptr && std::any_of(list->begin(), list->end(), differs);
  --wrappers.readers;
  return has_changed;
}

void look_at_wrappers() {
  if (!has_any_wrapper_changed()) return;
  const Locked locked;
  ++state->patches.found;
  state->wrappers.watched = nullptr;
}

}  // namespace hybridlog::bindings
