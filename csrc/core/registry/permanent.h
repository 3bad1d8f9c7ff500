// Memory that is never freed. A log call must not use `new`, which throws when there is none: a
// thread's first throw needs memory too, without which the C library aborts.
#pragma once

#include <cstdlib>
#include <string_view>

namespace hybridlog::core {

// Zeroed, or null.
template <class T>
T* allocate_permanently(std::size_t count = 1) {
  return static_cast<T*>(std::calloc(count, sizeof(T)));
}

// Points `text` at a copy. False if there is no memory.
inline bool copy_permanently(std::string_view& text) {
  char* copy = allocate_permanently<char>(text.size() + 1);
  if (copy != nullptr) text = {copy, text.copy(copy, text.size())};
  return copy != nullptr;
}

}  // namespace hybridlog::core
