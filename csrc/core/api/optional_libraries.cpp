// The core's side of detail/abi/link.h: it joins the libraries that were built with
// HYBRIDLOG_OPTIONAL.
#include <dlfcn.h>
#include <hybridlog/c_api.h>
#include <hybridlog/detail/abi/core_table.h>

#include <atomic>
#include <cstdio>
#include <string_view>

#include "core/base/descriptor.h"

namespace hybridlog::core {
namespace {

void join(hybridlog_link* link);

constexpr abi::CoreTable kTable{{join, hybridlog_enabled, hybridlog_log},
                                hybridlog_register,
                                hybridlog_reserve,
                                hybridlog_notify,
                                hybridlog_logger,
                                hybridlog_log_text,
                                hybridlog_rank,
                                hybridlog_flush,
                                hybridlog_mllog_target,
                                hybridlog_device_handle,
                                hybridlog_set_level,
                                hybridlog_level,
                                hybridlog_watch,
                                hybridlog_unwatch,
                                hybridlog_enter_scope,
                                hybridlog_leave_scope,
                                hybridlog_copy_scope,
                                hybridlog_log_fatal,
                                hybridlog_begin_capture,
                                hybridlog_read_capture,
                                hybridlog_end_capture,
                                hybridlog_shown_level};

// Any number of threads may do this to one link at once, since they store the same values.
void join(hybridlog_link* link) {
  if (link->version > abi::kVersion) {
    static std::atomic<bool> is_reported{false};
    if (is_reported.exchange(true) || !has_stderr()) return;
    std::fprintf(stderr,
                 "hybridlog: a library was compiled against a newer hybridlog (interface %u; this "
                 "core has %u), so it logs to stderr. Upgrade the hybridlog package.\n",
                 link->version, abi::kVersion);
    return;
  }
  __atomic_store_n(&link->writers, static_cast<void*>(hybridlog_writers), __ATOMIC_RELAXED);
  // Sequentially consistent: a library that is looking sees a core, or the core sees its link.
  __atomic_store_n(&link->core, &kTable, __ATOMIC_SEQ_CST);
  __atomic_store_n(&link->level, HYBRIDLOG_DETAIL_JOINED, __ATOMIC_SEQ_CST);
  if (link->version < 3) return;
  if (const auto on_join = __atomic_load_n(&link->on_join, __ATOMIC_SEQ_CST)) on_join();
}

// Python uses no copy that auditwheel has renamed, so nobody else should.
bool is_a_copy() {
  Dl_info self{};
  if (dladdr(&kTable, &self) == 0) return false;
  const std::string_view path = self.dli_fname;
  return path.substr(path.rfind('/') + 1).rfind("libhybridlog-", 0) == 0;
}

// Our own link is among them, and is how later libraries find us.
__attribute__((constructor)) void join_loaded_libraries() {
  if (is_a_copy()) return;
  hybridlog_for_each_object(
      [](hybridlog_object* object, std::size_t, void*) {
        hybridlog_for_each_link(object, join);
        return 0;
      },
      nullptr);
}

}  // namespace
}  // namespace hybridlog::core
