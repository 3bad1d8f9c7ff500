#include "core/registry/tree.h"

#include <algorithm>
#include <climits>
#include <new>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/base/text.h"
#include "core/registry/permanent.h"

namespace hybridlog::core {

Tree::Tree() : root_(add("root", nullptr)) {
  if (root_ == nullptr) throw std::bad_alloc();
  root_->own_level = 30;
  update_gate(*root_);
}

// The slot that has this name, or the empty one where it belongs.
std::atomic<Node*>& Tree::Table::slot_of(std::string_view name) const {
  for (std::size_t at = std::hash<std::string_view>{}(name);; ++at) {
    std::atomic<Node*>& slot = slots[at & (size - 1)];
    // Acquire: pairs with the release in add(), so a node is seen whole.
    const Node* node = slot.load(std::memory_order_acquire);
    if (node == nullptr || node->name == name) return slot;
  }
}

Node* Tree::find(std::string_view name) const {
  // Another name may take an empty slot at any moment.
  Node* node = table_.load()->slot_of(name).load();
  return node != nullptr && node->name == name ? node : nullptr;
}

const Node* Tree::with_id(std::uint32_t id) const {
  const Table& table = *table_.load();
  return id < table.size / 2 ? table.by_id[id].load() : nullptr;
}

bool Tree::grow() {
  const std::size_t size = std::max<std::size_t>(4 * std::size_t{count_}, 256);
  auto* table = allocate_permanently<Table>();
  auto* slots = allocate_permanently<std::atomic<Node*>>(size + (size / 2));
  if (table == nullptr || slots == nullptr) return false;
  *table = {size, slots, slots + size, table_.load()};
  for (Node* node = newest_; node != nullptr; node = node->older) {
    table->slot_of(node->name).store(node, std::memory_order_relaxed);
    table->by_id[node->id].store(node, std::memory_order_relaxed);
  }
  table_.store(table);
  return true;
}

Node* Tree::add(std::string_view name, Node* parent) {
  const bool is_half_full = count_ == 0 || 2 * std::size_t{count_} == table_.load()->size;
  void* memory = !is_half_full || grow() ? allocate_permanently<Node>() : nullptr;
  if (memory == nullptr || !copy_permanently(name)) return nullptr;
  Node* node = new (memory) Node{};
  node->name = name;
  node->id = count_++;
  node->parent = node->level_parent = parent;
  node->shown_from = parent != nullptr ? parent->shown_from.load() : 0;
  node->older = std::exchange(newest_, node);
  update_gate(*node);
  table_.load()->by_id[node->id].store(node);
  table_.load()->slot_of(name).store(node, std::memory_order_release);
  return node;
}

Node* Tree::find_or_add(std::string_view name) {
  if (name.empty()) return root_;
  if (Node* known = find(name)) return known;
  Buffer escaped;
  name = as_utf8(name, escaped);
  const std::lock_guard guard(config_mutex);
  // Every ancestor gets a node now, so that none is ever put in between.
  Node* node = root_;
  for (std::size_t end = 0; end != std::string_view::npos && node != nullptr;) {
    end = name.find('.', end + 1);
    Node* known = find(name.substr(0, end));
    node = known != nullptr ? known : add(name.substr(0, end), node);
  }
  return node;
}

Node& Tree::logger(std::string_view name) {
  Node* node = find_or_add(name);
  if (node == nullptr) throw std::bad_alloc();
  return *node;
}

void Tree::update_gate(Node& node) const {
  int level = node.disabled ? INT_MAX : std::max(node.effective_level(), disabled_up_to_ + 1);
  for (const abi::Capture* capture : test_captures) {
    if (capture->opens_gates && capture->covers(node.name)) level = std::min(level, capture->level);
  }
  // Relaxed: whatever orders a later log call after this change also makes it visible.
  __atomic_store_n(&node.level, level, __ATOMIC_RELAXED);
}

void Tree::update_gates() {
  for (Node* node = newest_; node != nullptr; node = node->older) update_gate(*node);
}

void Tree::update_shown(Node& node) {
  const auto update = [](Node& one) {
    const Node* source = &one;
    while (source->level_without_history == 0 && source->parent != nullptr) source = source->parent;
    return one.shown_from.exchange(source->level_without_history) != source->level_without_history;
  };
  if (!update(node)) return;
  for (Node* other = newest_; other != nullptr; other = other->older) update(*other);
}

void Tree::forget(const Sink* sink) {
  for (Node* node = newest_; node != nullptr; node = node->older) {
    for (std::vector<Sink*>* sinks : {&node->sinks, &node->standard_sinks})
      sinks->erase(std::remove(sinks->begin(), sinks->end(), sink), sinks->end());
  }
}

}  // namespace hybridlog::core
