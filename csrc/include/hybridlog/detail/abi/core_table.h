// SPDX-License-Identifier: Apache-2.0
// The core's functions, for a library that does not link them. Like abi.h, it only ever grows.
#ifndef HYBRIDLOG_DETAIL_ABI_CORE_TABLE_H_
#define HYBRIDLOG_DETAIL_ABI_CORE_TABLE_H_

#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/abi/link.h>

namespace hybridlog::abi {

static_assert(kVersion == 3, "link.h has the version too");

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
  decltype(&hybridlog_set_level) set_level;
  decltype(&hybridlog_level) level;
  decltype(&hybridlog_watch) watch;
  decltype(&hybridlog_unwatch) unwatch;
  decltype(&hybridlog_enter_scope) enter_scope;
  decltype(&hybridlog_leave_scope) leave_scope;
  decltype(&hybridlog_copy_scope) copy_scope;
  decltype(&hybridlog_log_fatal) log_fatal;
  decltype(&hybridlog_begin_capture) begin_capture;
  decltype(&hybridlog_read_capture) read_capture;
  decltype(&hybridlog_end_capture) end_capture;
  decltype(&hybridlog_shown_level) shown_level;
};

}  // namespace hybridlog::abi

#endif  // HYBRIDLOG_DETAIL_ABI_CORE_TABLE_H_
