// What is known of each call site. It is copied here, so a library may be unloaded at any time.
#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "core/registry/mllog_settings.h"
#include "core/registry/tree.h"

namespace hybridlog::core {

// Records of this site begin with their own facts: logger, level, line, file and function.
constexpr std::uint32_t kRuntimeSite = 0;

struct SiteInfo {
  abi::SiteKind kind = abi::SiteKind::Message;
  int level = 0;
  int line = 0;
  const Node* logger = nullptr;
  std::string_view file;
  std::string_view filename;
  std::string_view function;
  std::string_view format;
  // 1 or 2 if its records are writes to sys.stdout or sys.stderr. See printed_lines.h.
  int printed_to = 0;
};

// A record's site with its logger filled in, and the values that follow those facts.
struct Call {
  SiteInfo site;
  std::string_view values;
  const MllogSettings* mllog = nullptr;  // set for an MLPerf event
};

class Sites {
 public:
  // Under config_mutex. Returns the site's id, or kRuntimeSite if there is no room for it.
  std::uint32_t add(const abi::SiteFacts& facts, const Node& logger);
  // Under config_mutex. The first of `count` ids, or kRuntimeSite if there is no room for them.
  std::uint32_t set_aside(std::uint32_t count);
  // Once for each of those, with no lock and no malloc. The text must last for ever.
  void fill(std::uint32_t id, const SiteInfo& site);

  // From any thread that has been handed the id.
  const SiteInfo& operator[](std::uint32_t id) const { return chunks_[id / kChunk][id % kChunk]; }
  // Null if the site's records name their logger.
  const SiteInfo* with_own_logger(std::uint32_t id) const {
    return id != kRuntimeSite && (*this)[id].kind == abi::SiteKind::Message ? &(*this)[id]
                                                                            : nullptr;
  }
  Call resolve(std::uint32_t id, std::string_view payload) const {
    const SiteInfo* site = with_own_logger(id);
    return site != nullptr ? Call{*site, payload} : resolve_from_payload(id, payload);
  }

 private:
  Call resolve_from_payload(std::uint32_t id, std::string_view payload) const;

  static constexpr std::size_t kChunk = 256;

  std::array<SiteInfo*, 16384> chunks_{};
  std::uint32_t count_ = 1;
};

// The named function in a lambda's __PRETTY_FUNCTION__; a plain name is returned as it is.
std::string_view enclosing_function(std::string_view signature);

}  // namespace hybridlog::core
