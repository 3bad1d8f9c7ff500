// A library that logs through Abseil, glog and spdlog. Each has functions with the same endings.
#include <absl/log/absl_log.h>
#include <absl/log/initialize.h>
#include <glog/logging.h>
#include <glog/raw_logging.h>
#include <hybridlog/absl.h>
#include <hybridlog/glog.h>
#include <hybridlog/spdlog.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <ostream>
#include <utility>

namespace {

int times_formatted = 0;

struct Counted {};

std::ostream& operator<<(std::ostream& out, Counted /*unused*/) {
  ++times_formatted;
  return out;
}

// The default logger prints to stdout, and so does its clone.
std::shared_ptr<spdlog::logger> solver() {
  if (spdlog::get("solver") == nullptr) {
    spdlog::register_logger(spdlog::default_logger()->clone("solver"));
  }
  return spdlog::get("solver");
}

}  // namespace

template <>
struct fmt::formatter<Counted> : fmt::formatter<fmt::string_view> {
  auto format(Counted /*unused*/, fmt::format_context& context) const {
    ++times_formatted;
    return context.out();
  }
};

extern "C" {

int take_times_formatted() { return std::exchange(times_formatted, 0); }

void absl_forward(const char* name) { hybridlog::forward_absl(name); }
void absl_say() {
  ABSL_VLOG(2) << "absl trace" << Counted{};
  ABSL_VLOG(1) << "absl debug" << Counted{};
  ABSL_VLOG(0) << "absl verbose" << Counted{};
  ABSL_LOG(INFO) << "absl info";
  ABSL_LOG(WARNING) << "absl warning\n";
  ABSL_LOG(ERROR) << "absl error";
}
void absl_initialize() { absl::InitializeLog(); }
void absl_set_vmodule() { absl::SetVLogLevel("*", 1); }
void absl_fatal() { ABSL_LOG(FATAL) << "no way on"; }
void absl_quiet_fatal() { ABSL_LOG(QFATAL) << "no way on"; }

void glog_forward(const char* name) { hybridlog::forward_glog(name); }
void glog_say() {
  VLOG(2) << "glog trace" << Counted{};
  VLOG(1) << "glog debug" << Counted{};
  VLOG(0) << "glog verbose" << Counted{};
  LOG(INFO) << "glog info";
  LOG(WARNING) << "glog warning\n\n";
  LOG(ERROR) << "glog error";
}
void glog_initialize() {
  google::InitGoogleLogging("solver");
  FLAGS_alsologtostderr = true;
}
void glog_set_vmodule() { google::SetVLOGLevel("*", 1); }
void glog_fatal() { LOG(FATAL) << "no way on"; }
void glog_fatal_with_own_handler() {
  google::InstallFailureSignalHandler();
  glog_fatal();
}
void glog_raw_fatal() { RAW_LOG(FATAL, "no way on"); }

void spdlog_forward(const char* /*name*/) { hybridlog::forward_spdlog(solver()); }
void spdlog_say() {
  SPDLOG_LOGGER_CALL(solver(), spdlog::level::trace, "spdlog trace{}", Counted{});
  SPDLOG_LOGGER_CALL(solver(), spdlog::level::debug, "spdlog debug{}", Counted{});
  SPDLOG_LOGGER_INFO(solver(), "spdlog verbose{}", Counted{});
  SPDLOG_LOGGER_INFO(solver(), "spdlog info");
  SPDLOG_LOGGER_WARN(solver(), "spdlog warning\n");
  SPDLOG_LOGGER_ERROR(solver(), "spdlog error");
}
void spdlog_clone(bool forward) {
  const auto clone = solver()->clone("clone");
  if (forward) hybridlog::forward_spdlog(clone);
  clone->debug("detail");
  clone->critical("trouble");
}
void spdlog_drop() { spdlog::drop("solver"); }
}

// An exit function that is registered before the forwarding runs after the forwarding's statics
// end.
int main() {
  solver();
  std::atexit([] {
    hybridlog::get_logger("solver").set_level(hybridlog::Level::Warning);
    absl_say(), glog_say(), spdlog_say();
  });
  absl_forward("solver"), glog_forward("solver"), spdlog_forward("solver");
  for (const auto level : {hybridlog::Level::Debug, hybridlog::Level::Error}) {
    hybridlog::get_logger("solver").set_level(level);
    absl_say(), glog_say(), spdlog_say();
  }
}
