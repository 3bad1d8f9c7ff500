#include "bindings/stream_watch.h"

#include <atomic>

namespace hybridlog::bindings {
namespace {

// Replaced as a whole and never freed, so a reader sees no mixture of two. That happens only when
// another real file takes the stream's place, or sys.__dict__ grows.
struct Watch {
  const PyDictObject* dict;
  const PyDictKeysObject* table;
  PyObject* const* slot;
  PyObject* expected;
};

std::array<std::atomic<const Watch*>, 3> watches{};

template <int Descriptor>
bool is_unchanged() {
  const Watch* watch = watches[Descriptor].load();
  // The table is freed when the dict grows, so the slot is read only while the dict still has it.
  return watch != nullptr &&
         __atomic_load_n(&watch->dict->ma_keys, __ATOMIC_RELAXED) == watch->table &&
         __atomic_load_n(watch->slot, __ATOMIC_RELAXED) == watch->expected;
}

}  // namespace

void watch_stream(int descriptor, PyObject* expected) {
  PyObject* globals = PyModule_GetDict(own(PyImport_ImportModule("sys")).get());
  const auto* dict = reinterpret_cast<const PyDictObject*>(globals);
  PyObject* key = intern(descriptor == 1 ? "stdout" : "stderr");
  PyObject* value = PyDict_GetItem(globals, key);
  const Ref size = own(PyObject_CallMethod(globals, "__sizeof__", nullptr));
  const std::size_t words = (PyLong_AsSize_t(size.get()) - sizeof(PyDictObject)) / sizeof(void*);
  // In every CPython so far, an entry's value follows its key.
  auto* const* table = reinterpret_cast<PyObject* const*>(dict->ma_keys);
  const Watch* found = nullptr;
  for (std::size_t i = 0; i + 1 < words && dict->ma_values == nullptr && found == nullptr; ++i) {
    if (table[i] != key || table[i + 1] != value) continue;
    found = new Watch{dict, dict->ma_keys, &table[i + 1], expected};
  }
  watches.at(static_cast<std::size_t>(descriptor)).store(found);
}

StreamCheck stream_check(int descriptor) {
  return descriptor == 1 ? is_unchanged<1> : is_unchanged<2>;
}

}  // namespace hybridlog::bindings
