// The loggers and handlers that a record passes on its way up the tree, as far as the core can know
// without Python.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>

#include "core/registry/tree.h"
#include "core/sink/sink.h"

namespace hybridlog::core {

// Under the consumer's lock or config_mutex.
class Route {
 public:
  Route(const Node& logger, bool all_screened)
      : logger_(logger), is_screened_(all_screened || logger.screened) {
    for (const Node* node = &logger; node != nullptr; node = node->next_on_route()) {
      const HandlerTraits& traits = node->handlers;
      has_handlers_ |= traits.any;
      has_python_handlers_ |= node->has_python_handlers;
      has_other_handlers_ |= node->has_python_handlers && node->standard_sinks.empty();
      python_level_ = std::min(python_level_, traits.python_level);
      has_mask_ |= traits.sinks_before_mask.has_value();
      has_own_code_ |= traits.has_own_code;
    }
  }

  bool is_screened() const { return is_screened_; }
  bool has_handlers() const { return has_handlers_; }
  bool has_python_handlers() const { return has_python_handlers_; }
  bool python_takes(int level) const { return level >= python_level_; }
  // Whether a handler has a mask: a filter or a formatter that may hide what a record says.
  bool has_mask() const { return has_mask_; }
  bool may_hide() const { return is_screened_ || has_mask_; }
  // Whether only the code of `logging` and of hybridlog runs for the record.
  bool is_standard() const { return !may_hide() && !has_own_code_; }

  // Whether Python has nothing to do for it but to write lines that the core can lay out.
  bool has_only_standard_handlers() const {
    return has_python_handlers_ && !has_other_handlers_ && is_standard();
  }
  // False as soon as `visit(sink)` is.
  template <class Visit>
  bool for_each_standard_sink(const Visit& visit) const {
    for (const Node* node = &logger_; node != nullptr; node = node->next_on_route()) {
      for (Sink* sink : node->standard_sinks) {
        if (!visit(*sink)) return false;
      }
    }
    return true;
  }

  // Calls `visit(sink, may_differ)`. The second is true if the program's code could change what the
  // sink is to have. A mask may change the record for the handlers that come after it.
  template <class Visit>
  void for_each_sink(const Visit& visit) const {
    bool is_behind_mask = is_screened_;
    for (const Node* node = &logger_; node != nullptr; node = node->next_on_route()) {
      const std::optional<std::size_t> before = node->handlers.sinks_before_mask;
      for (std::size_t i = 0; i < node->sinks.size(); ++i) {
        Sink& sink = *node->sinks[i];
        visit(sink, is_behind_mask || (before && i >= *before) ||
                        (has_mask_ && sink.settings().follows_program));
      }
      is_behind_mask |= before.has_value();
    }
  }

 private:
  const Node& logger_;
  const bool is_screened_;
  bool has_handlers_ = false;
  bool has_python_handlers_ = false;
  bool has_other_handlers_ = false;
  bool has_mask_ = false;
  bool has_own_code_ = false;
  int python_level_ = INT_MAX;
};

}  // namespace hybridlog::core
