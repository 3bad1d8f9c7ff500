#include "core/pipeline/on_return.h"

#include <climits>
#include <mutex>
#include <utility>

#include "core/base/config_mutex.h"
#include "core/pipeline/route.h"

namespace hybridlog::core {
namespace {

// The lowest level at which the logger's records are due on return. The logger caches it, in the
// low half of `on_return`, with the tree's route_version() in the high half. From any thread; it
// never waits.
int find_on_return_level(const Registry& registry, const Mirror& mirror, const Node& logger) {
  const std::unique_lock guard(config_mutex, std::try_to_lock);
  if (!guard) return INT_MIN;
  int lowest = INT_MAX;
  bool has_sinks = false;  // with no handler at all, it is for logging.lastResort
  const Route route(logger, mirror.all_screened);
  route.for_each_sink([&](const Sink& sink, bool /*may_differ*/) {
    has_sinks = true;
    const SinkSettings& settings = sink.settings();
    if (settings.buffered) return;
    const int floor = settings.share == Share::AllButHistory ? logger.shown_from.load() : INT_MIN;
    lowest = std::min(lowest, std::max(settings.level, floor));
  });
  // A mask in a stream may be gone a moment later.
  if (route.may_hide() || route.has_python_handlers() || !has_sinks) lowest = INT_MIN;
  logger.on_return.store((std::uint64_t{registry.tree.route_version().load()} << 32) |
                             static_cast<std::uint32_t>(lowest),
                         std::memory_order_relaxed);
  return lowest;
}

}  // namespace

bool is_due_on_return(const Registry& registry, const Mirror& mirror, RingWriter& writer,
                      const char* record) {
  const std::uint32_t version = registry.tree.route_version().load(std::memory_order_relaxed);
  const auto is_due = [&](const SiteInfo& site) {
    const std::uint64_t known = site.logger->on_return.load(std::memory_order_relaxed);
    return site.level >= (known >> 32 == version
                              ? static_cast<std::int32_t>(known)
                              : find_on_return_level(registry, mirror, *site.logger));
  };
  abi::RecordHeader header{};
  std::memcpy(&header, record, sizeof(header));
  const SiteInfo* site = registry.sites.with_own_logger(header.site);
  if (site == nullptr) {
    const std::string_view payload(record + sizeof(header), header.size - sizeof(header));
    return is_due(registry.sites.resolve(header.site, payload).site);
  }
  if (site->printed_to == 0 && is_due(*site)) return true;
  writer.route_version = &registry.tree.route_version();
  if (std::exchange(writer.quiet_version, version) != version) writer.quiet_sites = {};
  writer.quiet_sites[header.site % writer.quiet_sites.size()] = header.site;
  return false;
}

}  // namespace hybridlog::core
