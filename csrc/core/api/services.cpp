#include "core/api/parts.h"

const hybridlog::core::Services* hybridlog_private_host(const char* release) {
  using namespace hybridlog::core;  // NOLINT(google-build-using-namespace)
  static const Services services{make_lifecycle(),       make_configuration(), make_sink_control(),
                                 make_captures(),        make_delivery(),      make_histories(),
                                 make_evidence_control()};
  return std::string_view(release) == HYBRIDLOG_RELEASE ? &services : nullptr;
}
