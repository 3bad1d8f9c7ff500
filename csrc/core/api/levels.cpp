#include "core/api/levels.h"

#include <hybridlog/detail/watch_list.h>

#include "core/api/parts.h"
#include "core/base/keep_errno.h"

namespace hybridlog::core {
namespace {

detail::WatchList watches;

void set_natively(Node& node, int level) {
  change_levels([&] {
    node.own_level = level;
    node.native_level = level;
    registry().tree.update_gates();
  });
  pipeline().change([&node] {
    node.level_without_history = node.native_level.value_or(node.own_level);
    registry().tree.update_shown(node);
    registry().tree.note_route_change();
  });
}

}  // namespace

void change_levels(const std::function<void()>& apply) {
  catch_up_with_output(kCatchUpTimeout);
  // The consumer filters a device's records as it finds them, and those so far have the old level.
  Devices& devices = pipeline().devices;
  if (devices.are_polled() && !pipeline().change([] { consumer().look_at_devices(); }))
    devices.for_each_polled([](Device& device) { device.reader.pass_all_at_next_look(); });
  const std::lock_guard guard(config_mutex);
  apply();
  update_torch_level();
}

void tell_level_watches() { watches.notify(); }

}  // namespace hybridlog::core

// NOLINTNEXTLINE(google-build-using-namespace): C functions cannot be defined inside it
using namespace hybridlog::core;

void hybridlog_set_level(const hybridlog::abi::Gate* logger, int level) noexcept {
  const KeepErrno keep;
  try {
    set_natively(*const_cast<Node*>(static_cast<const Node*>(logger)), level);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): Python's answer does the rest
  }
  if (const PythonHooks* python = mirror().python.load()) python->level_was_set();
  tell_level_watches();
}

int hybridlog_level(const hybridlog::abi::Gate* logger) noexcept {
  const std::lock_guard guard(config_mutex);
  return static_cast<const Node*>(logger)->effective_level();
}

int hybridlog_shown_level(const hybridlog::abi::Gate* logger) noexcept {
  return std::max(__atomic_load_n(&logger->level, __ATOMIC_RELAXED),
                  static_cast<const Node*>(logger)->shown_from.load());
}

void hybridlog_watch(hybridlog::abi::LevelWatch* watch) noexcept {
  const KeepErrno keep;
  watches.add(watch);
}

void hybridlog_unwatch(const void* watch_or_owner) noexcept {
  const KeepErrno keep;
  watches.remove(watch_or_owner);
}
