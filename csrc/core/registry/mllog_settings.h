#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <algorithm>
#include <atomic>
#include <forward_list>
#include <string>
#include <tuple>

namespace hybridlog::core {

// Those of Python's shared MLLogger. Never changed and never freed: each event points at the
// settings of its moment, however long it waits for a handler.
struct MllogSettings : abi::MllogTarget {
  std::string name_space;
  std::string root_prefix;
  bool clear_line = false;

  bool operator==(const MllogSettings& other) const {
    return std::tie(logger, name_space, root_prefix, clear_line) ==
           std::tie(other.logger, other.name_space, other.root_prefix, other.clear_line);
  }
};

class MllogSettingsHistory {
 public:
  explicit MllogSettingsHistory(const abi::Gate& logger) { use({{&logger}, "", "", false}); }

  // From any thread. Acquire: pairs with the release in use(), so they are seen whole.
  const MllogSettings* current() const { return current_.load(std::memory_order_acquire); }
  // Under config_mutex. Settings that were used before take no more memory.
  void use(const MllogSettings& settings) {
    const auto same = std::find(known_.begin(), known_.end(), settings);
    current_.store(same != known_.end() ? &*same : &known_.emplace_front(settings),
                   std::memory_order_release);
  }

 private:
  std::forward_list<MllogSettings> known_;
  std::atomic<const MllogSettings*> current_{nullptr};
};

}  // namespace hybridlog::core
