// The threads that Python knows at one moment. Safe in a signal handler.
#pragma once

#include <algorithm>
#include <iterator>
#include <optional>

#include "core/base/buffer.h"
#include "core/stacks/python_stacks.h"

namespace hybridlog::core {

// Oldest first.
class PythonThreads {
 public:
  using Iterator = std::reverse_iterator<const PythonThread*>;

  explicit PythonThreads(const PythonStacks* python) {
    constexpr std::size_t kMost = 65536;  // also ends a list that has become a circle
    if (python == nullptr || python->first_thread == nullptr) return;
    PythonThread thread;
    thread.next = python->first_thread();
    for (std::size_t count = 0;
         thread.next != 0 && count < kMost && python->read_thread(thread.next, thread); ++count) {
      threads_.append_object(thread);
    }
  }

  Iterator begin() const { return Iterator(reinterpret_cast<const PythonThread*>(threads_.end())); }
  Iterator end() const { return Iterator(reinterpret_cast<const PythonThread*>(threads_.data())); }

  // The oldest that fits, since a thread that is starting has its creator's ids for a moment.
  template <class Fits>
  std::optional<PythonThread> find(const Fits& fits) const {
    const auto found = std::find_if(begin(), end(), fits);
    return found != end() ? std::optional(*found) : std::nullopt;
  }

 private:
  Buffer threads_;
};

}  // namespace hybridlog::core
