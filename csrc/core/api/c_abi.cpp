// The functions that extensions call. None throws, and none changes errno.
#include <hybridlog/c_api.h>
#include <hybridlog/detail/abi/abi.h>
#include <hybridlog/detail/clock.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>

#include "core/base/config_mutex.h"
#include "core/base/keep_errno.h"
#include "core/log_call/device_handles.h"
#include "core/log_call/fatal.h"
#include "core/log_call/scopes.h"
#include "core/log_call/slow_path.h"
#include "core/process/process.h"

namespace hybridlog::core {
namespace {

constexpr abi::Gate kOpen{INT_MIN};
constexpr abi::Gate kShut{INT_MAX};

void report_newer_header(const abi::SiteFacts& facts) {
  static std::atomic<bool> reported{false};
  if (reported.exchange(true) || !has_stderr()) return;
  std::fprintf(stderr,
               "hybridlog: %s was compiled against a newer hybridlog (interface %u; this core has "
               "%u), so it cannot log. Upgrade the hybridlog package.\n",
               facts.file, facts.version, abi::kVersion);
}

// The gate that the site is to obey; it has its id by then. Null if there is no memory.
const abi::Gate* add_site(abi::Site& site, const abi::SiteFacts& facts) {
  if (facts.version > abi::kVersion) {
    report_newer_header(facts);
    return &kShut;
  }
  const Node* logger = registry().tree.find_or_add(facts.logger);
  if (logger == nullptr) return nullptr;
  const std::lock_guard guard(config_mutex);
  if (site.id == kRuntimeSite) site.id = registry().sites.add(facts, *logger);
  if (site.id == kRuntimeSite) return nullptr;
  // The other kinds learn their logger at each call.
  return facts.kind == abi::SiteKind::Message ? logger : &kOpen;
}

}  // namespace
}  // namespace hybridlog::core

// NOLINTNEXTLINE(google-build-using-namespace): C functions cannot be defined inside it
using namespace hybridlog::core;
using hybridlog::abi::Gate;
using hybridlog::abi::Writer;

bool hybridlog_register(hybridlog::abi::Site* site,
                        const hybridlog::abi::SiteFacts* facts) noexcept {
  const KeepErrno keep;
  Process::get().report_problems_once();
  const Gate* gate = add_site(*site, *facts);
  if (gate == nullptr) {
    count_drop();
    return false;
  }
  // Release: pairs with the acquire in is_on(), after which the id is read.
  __atomic_store_n(&site->gate, gate, __ATOMIC_RELEASE);
  return true;
}

Writer* hybridlog_reserve(std::size_t size, std::uint32_t site) noexcept {
  const KeepErrno keep;
  return reserve_record(size, site, registry().sites[site].level);
}

void hybridlog_notify(Writer* writer) noexcept { notify_after_record(*writer); }

const hybridlog::abi::MllogTarget* hybridlog_mllog_target() noexcept {
  const KeepErrno keep;
  return registry().mllog.current();
}

void hybridlog_device_handle(const hybridlog::abi::device::Runtime* runtime, const Gate* logger,
                             hybridlog::abi::device::Handle* handle) noexcept {
  const KeepErrno keep;
  *handle = make_device_handle(*runtime, *static_cast<const Node*>(logger));
}

char* hybridlog_enter_scope(std::size_t size) noexcept {
  const KeepErrno keep;
  char* const fields = enter_scope(size);
  static std::atomic<bool> is_reported{false};
  if (fields == nullptr && !is_reported.exchange(true)) {
    log_text(&registry().own_logger, 30,
             "there was no memory for a HYBRIDLOG_SCOPE, so records lack its fields and those of "
             "the scopes around it",
             "hybridlog", 0, "");
  }
  return fields;
}

void hybridlog_leave_scope(char* fields) noexcept {
  const KeepErrno keep;
  leave_scope(fields);
}

std::size_t hybridlog_copy_scope(char* fields, std::size_t room) noexcept {
  const KeepErrno keep;
  const std::size_t needed = scope_size();
  return needed <= room ? append_scope_fields(fields, 0) : needed;
}

const Gate* hybridlog_logger(const char* name, std::size_t size) noexcept {
  const KeepErrno keep;
  Process::get().report_problems_once();
  const Node* logger = registry().tree.find_or_add({name, size});
  return logger != nullptr ? logger : &registry().tree.root();
}

void hybridlog_log_text(const Gate* logger, int level, const char* text, std::size_t size,
                        const char* file, int line, const char* function) noexcept {
  const KeepErrno keep;
  log_text(logger, level,
           text != nullptr ? std::string_view(text, size) : (size != 0 ? "(null)" : ""),
           file != nullptr ? file : "(unknown file)", line,
           function != nullptr ? function : "(unknown function)");
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
void hybridlog_printf(std::uint32_t site, const char* format, ...) noexcept {
  const int saved_errno = errno;
  const KeepErrno keep;
  std::array<char, 512> small;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  Buffer large;
  std::va_list arguments;
  va_start(arguments, format);
  const int size = std::vsnprintf(small.data(), small.size(), format, arguments);
  va_end(arguments);
  const std::size_t kept =
      std::min(static_cast<std::size_t>(std::max(size, 0)), hybridlog::abi::kMessageLimit + 8);
  std::string_view text(small.data(), std::min(kept, small.size() - 1));
  if (size < 0) {
    text = format;
  } else if (kept >= small.size() && large.reserve(kept + 1)) {
    errno = saved_errno;  // for %m
    va_start(arguments, format);
    std::vsnprintf(large.data(), kept + 1, format, arguments);
    va_end(arguments);
    text = {large.data(), kept};
  }
  log_text(site, text);
}

void hybridlog_log_fatal(const hybridlog::abi::SiteFacts* facts, const char* failed_condition,
                         const char* values, std::size_t size) noexcept {
  log_fatal(*facts, failed_condition, {values, size});
}

// Part of the frozen ABI: extensions built with older headers call it.
bool hybridlog_period_passed(std::uint64_t* last, double seconds) noexcept {
  return hybridlog::detail::period_passed(last, seconds);
}

int hybridlog_rank() noexcept { return mirror().rank.load(std::memory_order_relaxed); }

bool hybridlog_flush() noexcept {
  const KeepErrno keep;
  return flush_sinks();
}

namespace {

const Gate* gate_of(const char* name) {
  return hybridlog_logger(name, name != nullptr ? std::strlen(name) : 0);
}

bool passes(const Gate* gate, int level) {
  return level >= __atomic_load_n(&gate->level, __ATOMIC_RELAXED);
}

}  // namespace

int hybridlog_enabled(const char* logger, int level) {
  return passes(gate_of(logger), level) ? 1 : 0;
}

void hybridlog_log(const char* logger, int level, const char* file, int line, const char* function,
                   const char* text, size_t text_size) {
  const Gate* gate = gate_of(logger);
  if (passes(gate, level)) hybridlog_log_text(gate, level, text, text_size, file, line, function);
}
