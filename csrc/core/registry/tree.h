// The mirror of Python's logger tree.
#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/registry/settings.h"
#include "core/registry/test_capture.h"

namespace hybridlog::core {

class Sink;

// Never freed.
struct Node : abi::Gate {
  // See on_return.h.
  mutable std::atomic<std::uint64_t> on_return{0};

  // For anyone to read, like the gate.
  std::string_view name;
  std::uint32_t id = 0;

  // What the gate follows from, under config_mutex.
  Node* level_parent = nullptr;
  int own_level = 0;
  bool disabled = false;
  // What native code has set, until Python has taken it over or has set another.
  std::optional<int> native_level;
  Node* older = nullptr;

  // The route of a record. It changes under both config_mutex and the consumer's lock, once the
  // earlier records have taken the old route, and may be read under either.
  Node* parent = nullptr;
  bool propagate = true;
  bool screened = false;  // a filter or a custom class must see each record first
  bool has_python_handlers = false;
  HandlerTraits handlers;
  std::vector<Sink*> sinks;
  std::vector<Sink*> standard_sinks;
  int level_without_history = 0;
  // The effective level without the history, for any thread to read. Records below it are the
  // history's.
  std::atomic<int> shown_from{0};

  const Node* next_on_route() const { return propagate ? parent : nullptr; }
  int effective_level() const {
    const Node* source = this;
    while (source->own_level == 0 && source->level_parent != nullptr) source = source->level_parent;
    return source->own_level;
  }
};

class Tree {
 public:
  Tree();

  // From any thread, holding no config_mutex. A known name takes no lock.
  // With no memory for a new logger, find_or_add() returns null and logger() throws.
  Node* find_or_add(std::string_view name);
  Node& logger(std::string_view name);
  Node& root() { return *root_; }
  // From any thread, with no lock. Null if no logger has that id.
  const Node* with_id(std::uint32_t id) const;

  // Under config_mutex.
  void disable_up_to(int level) { disabled_up_to_ = level; }
  void update_gate(Node& node) const;
  void update_gates();
  const Node* newest() const { return newest_; }
  // These also need the consumer's lock.
  void update_shown(Node& node);
  void forget(const Sink* sink);
  void note_route_change() { route_version_.fetch_add(1); }

  // It changes under both config_mutex and the consumer's lock, and may be read under either.
  std::vector<abi::Capture*> test_captures;

  // From any thread. It changes with whatever decides where a record goes, and is never 0 at first.
  const std::atomic<std::uint32_t>& route_version() const { return route_version_; }

 private:
  // Open addressing. One that is outgrown stays, since a reader may be in it.
  struct Table {
    std::size_t size;
    std::atomic<Node*>* slots;
    std::atomic<Node*>* by_id;  // half as many
    const Table* outgrown;

    std::atomic<Node*>& slot_of(std::string_view name) const;
  };

  Node* find(std::string_view name) const;
  bool grow();
  Node* add(std::string_view name, Node* parent);

  std::atomic<const Table*> table_{nullptr};
  Node* newest_ = nullptr;
  std::uint32_t count_ = 0;
  int disabled_up_to_ = 0;
  std::atomic<std::uint32_t> route_version_{1};
  Node* root_;
};

}  // namespace hybridlog::core
