// Whether Python's main thread must see to a record of its own as the native call returns. It need
// not if only buffered sinks take the record.
#pragma once

#include <cstring>

#include "core/pipeline/mirror.h"
#include "core/registry/registry.h"
#include "core/ring/ring.h"

namespace hybridlog::core {

// `record` is in the ring of `writer`, which is the calling thread's.
bool is_due_on_return(const Registry& registry, const Mirror& mirror, RingWriter& writer,
                      const char* record);

// Whether the writer has cached a "no" from that function. It costs an op no further cache miss.
inline bool is_known_to_be_quiet(const RingWriter& writer, const char* record) {
  abi::RecordHeader header{};
  std::memcpy(&header, record, sizeof(header));
  return header.site != kRuntimeSite &&
         writer.quiet_sites[header.site % writer.quiet_sites.size()] == header.site &&
         writer.route_version->load(std::memory_order_relaxed) == writer.quiet_version;
}

}  // namespace hybridlog::core
