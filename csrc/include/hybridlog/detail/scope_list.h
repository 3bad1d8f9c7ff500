// SPDX-License-Identifier: Apache-2.0
// One thread's open HYBRIDLOG_SCOPEs. The core keeps such lists, and so does a library with none.
#ifndef HYBRIDLOG_DETAIL_SCOPE_LIST_H_
#define HYBRIDLOG_DETAIL_SCOPE_LIST_H_

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace hybridlog::detail {
namespace {

// Only its thread touches a list. But a coroutine may end a scope on another thread, and after the
// first has ended. So both the list and the scope own a node, and the second to release it frees
// it.
class ScopeList {
 public:
  // Takes the first field off `values`, with the arguments before it. False if there is none.
  using TakeField = bool (*)(std::string_view& values, std::string_view& key,
                             std::string_view& field);

  // A list is stored as one pointer, which is null if it is empty.
  explicit ScopeList(void* stored) : innermost_(static_cast<Node*>(stored)) {}
  void* stored() const { return innermost_; }
  bool empty() const { return innermost_ == nullptr; }

  // Room for a new scope's encoded fields. With no memory it is null, and the list is cleared,
  // since the outer scopes' values might be the wrong ones.
  char* enter(std::size_t size) {
    prune();
    auto* node = static_cast<Node*>(std::malloc(sizeof(Node) + size));
    if (node == nullptr) {
      clear();
      return nullptr;
    }
    *node = {innermost_, size, false};
    innermost_ = node;
    return reinterpret_cast<char*>(node + 1);
  }

  // Takes what enter() has returned, of any list.
  void leave(char* fields) {
    Node* node = reinterpret_cast<Node*>(fields) - 1;
    if (node == innermost_) {
      innermost_ = node->outer;
      std::free(node);
    } else {
      release(node);
      prune();
    }
  }

  void clear() {
    while (Node* node = innermost_) {
      innermost_ = node->outer;
      release(node);
    }
  }

  // Takes out the scopes that have ended, and returns the room that append_fields() needs.
  std::size_t prune() {
    std::size_t size = 0;
    for (Node** link = &innermost_; *link != nullptr;) {
      Node* node = *link;
      // Acquire: pairs with release().
      if (__atomic_load_n(&node->is_released, __ATOMIC_ACQUIRE)) {
        *link = node->outer;
        std::free(node);
      } else {
        size += node->size;
        link = &node->outer;
      }
    }
    return size;
  }

  // Appends to `size` bytes of encoded values each field whose key they lack, and returns their new
  // size. Outer fields come first, but an inner one wins, and in one scope a later one.
  template <TakeField Take>
  std::size_t append_fields(char* values, std::size_t size) const {
    const std::size_t own_size = size;
    for (const Node* node = innermost_; node != nullptr; node = node->outer) {
      std::string_view rest(reinterpret_cast<const char*>(node + 1), node->size);
      std::size_t at = own_size;
      for (std::string_view key, field; Take(rest, key, field);) {
        if (has_key<Take>(rest, key) || has_key<Take>({values, size}, key)) continue;
        std::memmove(values + at + field.size(), values + at, size - at);
        at += field.copy(values + at, field.size());
        size += field.size();
      }
    }
    return size;
  }

 private:
  // Its fields follow it.
  struct Node {
    Node* outer;
    std::size_t size;
    bool is_released;
  };

  static void release(Node* node) {
    // Acquire and release: the first owner's last use comes before the second's free().
    if (__atomic_exchange_n(&node->is_released, true, __ATOMIC_ACQ_REL)) std::free(node);
  }

  template <TakeField Take>
  static bool has_key(std::string_view values, std::string_view wanted) {
    for (std::string_view key, field; Take(values, key, field);) {
      if (key == wanted) return true;
    }
    return false;
  }

  Node* innermost_;
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_SCOPE_LIST_H_
