#include "core/api/levels.h"
#include "core/api/parts.h"
#include "core/format/values.h"

namespace hybridlog::core {
namespace {

// An encoded context begins with the rank, the local rank and the world's size.
std::string_view programs_fields(std::string_view context) {
  ValueReader reader(context);
  Value field;
  for (int skipped = 0; skipped < 3 && reader.next_field(field);) ++skipped;
  return reader.rest();
}

std::string_view step_field(std::string_view context) {
  ValueReader reader(context);
  std::string_view from = reader.rest();
  for (Value field; reader.next_field(field); from = reader.rest()) {
    if (field.key == "step") return from.substr(0, from.size() - reader.rest().size());
  }
  return {};
}

void set_way(Node& node, Node* parent, const LoggerSettings& settings) {
  pipeline().change([&node, parent, settings] {
    node.parent = parent;
    node.propagate = settings.propagate;
    node.screened = settings.screened;
    node.has_python_handlers = settings.has_python_handlers;
    node.handlers = settings.handlers;
    node.level_without_history =
        node.native_level.value_or(settings.level_without_history.value_or(settings.level));
    registry().tree.update_shown(node);
    registry().tree.note_route_change();
    node.standard_sinks.clear();
    for (const SinkId id : settings.standard_sinks)
      node.standard_sinks.push_back(Process::get().sinks.at(id).get());
    const std::vector<Sink*> before = std::exchange(node.sinks, {});
    for (const SinkId id : settings.sinks) {
      Sink* sink = node.sinks.emplace_back(Process::get().sinks.at(id).get());
      // Python will show a new handler what is queued, and later records must not overtake that.
      const bool is_new = std::find(before.begin(), before.end(), sink) == before.end();
      if (is_new) sink->awaited_entry = pipeline().queue.pushed();
    }
  });
}

class CoreConfiguration final : public Configuration {
 public:
  void set_logger(std::string_view name, const LoggerSettings& settings) override {
    Tree& tree = registry().tree;
    Node& node = tree.logger(name);
    Node* parent = &node == &tree.root() ? nullptr : &tree.logger(settings.parent);
    // Only the caller changes these, under logging's lock.
    for (const Node* above = parent; above != nullptr; above = above->level_parent) {
      if (above == &node) parent = node.level_parent;  // a cycle would hang the consumer
    }
    // What a history's level lets through must find its way there from the first record on.
    const bool way_first = settings.level_without_history.has_value();
    const int shown_before = node.shown_from.load();
    if (way_first) set_way(node, parent, settings);
    bool has_changed = false;
    change_levels([&] {
      const int level_before = node.effective_level();
      has_changed = node.disabled != settings.disabled;
      node.level_parent = parent;
      node.own_level = node.native_level.value_or(settings.level);
      node.disabled = settings.disabled;
      tree.update_gate(node);
      if (node.effective_level() == level_before) return;
      has_changed = true;
      tree.update_gates();
    });
    if (!way_first) set_way(node, parent, settings);
    if (has_changed || node.shown_from.load() != shown_before) tell_level_watches();
  }

  std::map<std::string_view, int> native_levels() override {
    std::map<std::string_view, int> levels;
    const std::lock_guard guard(config_mutex);
    for (const Node* node = registry().tree.newest(); node != nullptr; node = node->older) {
      if (node->native_level) levels[node->name] = *node->native_level;
    }
    return levels;
  }

  void forget_native_level(std::string_view name, std::optional<int> if_still) override {
    Node& node = registry().tree.logger(name);
    const std::lock_guard guard(config_mutex);
    if (!if_still || node.native_level == if_still) node.native_level.reset();
  }

  void set_tree(int disabled_up_to, bool all_screened,
                const std::map<int, std::string>& level_names) override {
    change_levels([&] {
      registry().tree.disable_up_to(disabled_up_to);
      registry().tree.update_gates();
    });
    pipeline().change([=] {
      mirror().all_screened = all_screened;
      mirror().level_names = level_names;
      registry().tree.note_route_change();
    });
    tell_level_watches();
  }

  void set_stderr_mask(bool has_mask) override { mirror().stderr_has_mask = has_mask; }

  void set_context(int rank, std::string fields, std::uint64_t version) override {
    mirror().rank.store(rank);
    watcher().resume();
    Value step;
    if (ValueReader(step_field(fields)).next_field(step) && step.tag == Tag::Int)
      evidence().for_sampler.steps.add(step.as<std::int64_t>());
    const bool is_main = pthread_self() == mirror().main_thread.load();
    change([fields = std::move(fields), version, is_main]() mutable {
      const std::string_view before = mirror().context;
      if (fields != before) ++mirror().activity.context_changes;
      const auto telling_part = is_main ? programs_fields : step_field;
      if (telling_part(fields) != telling_part(before)) ++mirror().activity.main;
      mirror().context.swap(fields);
      mirror().context_version = version;
    });
  }

  void set_process(std::string name, double logging_started) override {
    change([=] {
      mirror().process_name = name;
      mirror().started = logging_started;
    });
  }

  void set_thread_name(ThreadId thread, std::string name) override {
    std::unique_lock guard(config_mutex);
    // A thread that is only starting has no ring, and need not wait for the consumer.
    if (mirror().thread_names.insert_or_assign(thread, name).second) return;
    guard.unlock();
    change([=] {
      pipeline().rings.producers.for_each([&](Producer& producer) {
        if (ThreadId(producer.kernel_id, producer.thread) == thread) producer.rename(name);
      });
    });
  }

  void forget_thread_name(ThreadId thread) override {
    const std::lock_guard guard(config_mutex);
    mirror().thread_names.erase(thread);
  }

  void set_mllog(std::string_view logger, std::string name_space, std::string root_prefix,
                 bool clear_line) override {
    const Node& node = registry().tree.logger(logger);
    const std::lock_guard guard(config_mutex);
    registry().mllog.use({{&node}, std::move(name_space), std::move(root_prefix), clear_line});
  }
};

}  // namespace

Configuration& make_configuration() { return *new CoreConfiguration; }

}  // namespace hybridlog::core
