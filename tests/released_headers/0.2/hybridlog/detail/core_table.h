// The core's functions, for a library that does not link them. Like abi.h, it only ever grows.
#ifndef HYBRIDLOG_DETAIL_CORE_TABLE_H_
#define HYBRIDLOG_DETAIL_CORE_TABLE_H_

#include <hybridlog/detail/abi.h>
#include <hybridlog/detail/link.h>

namespace hybridlog::abi {

static_assert(kVersion == 2, "link.h has the version too");

struct CoreTable : hybridlog_core {
  decltype(&hybridlog_register) register_site;
  decltype(&hybridlog_reserve) reserve;
  decltype(&hybridlog_notify) notify;
  decltype(&hybridlog_logger) logger;
  decltype(&hybridlog_log_text) log_text;
  decltype(&hybridlog_rank) rank;
  decltype(&hybridlog_flush) flush;
  decltype(&hybridlog_mllog_target) mllog_target;
  decltype(&hybridlog_device_handle) device_handle;
};

}  // namespace hybridlog::abi

#endif  // HYBRIDLOG_DETAIL_CORE_TABLE_H_
