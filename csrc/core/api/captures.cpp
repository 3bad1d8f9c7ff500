#include <tuple>

#include "core/api/parts.h"
#include "core/capture/torch_capture.h"
#include "core/log_call/slow_path.h"

namespace hybridlog::core {
namespace {

class CoreCaptures final : public Captures {
 public:
  int duplicate_high(int descriptor) override { return core::duplicate_high(descriptor); }
  void direct_captured_output(std::string_view logger) override {
    core::direct_captured_output(logger);
  }
  void set_captured_fate(CapturedFate fate) override { core::set_captured_fate(fate); }
  int start_output_capture(std::array<int, 2> terminals) override {
    return core::start_output_capture(terminals);
  }
  void end_output_capture(bool failing) override { core::end_output_capture(failing); }
  void pause_output_capture() override { core::pause_output_capture(); }
  void resume_output_capture() override { core::resume_output_capture(); }
  void catch_up_with_output(Nanoseconds timeout) override { core::catch_up_with_output(timeout); }
  void set_torch_capture(bool on) override { core::set_torch_capture(on); }
  bool find_torch_level() override { return core::find_torch_level(); }

  std::uint32_t print_site(int descriptor, std::string_view file, int line,
                           std::string_view function) override {
    const std::lock_guard guard(config_mutex);
    const auto [known, is_new] =
        print_sites_.try_emplace({descriptor, line, std::string(file), std::string(function)});
    if (is_new) known->second = registry().sites.set_aside(1);
    if (is_new && known->second != kRuntimeSite) {
      SiteInfo site;
      std::tie(site.printed_to, site.line, site.file, site.function) = known->first;
      site.level = descriptor == 1 ? 20 : 30;
      site.logger = &registry().own_logger;
      registry().sites.fill(known->second, site);
    }
    return known->second;
  }

  bool log_printed(std::uint32_t site, std::string_view text) override {
    if (site == kRuntimeSite) {
      count_drop();
    } else {
      log_text(site, text);
    }
    const Budget& budget = pipeline().rings.budget;
    return budget.used() < budget.cap() / 2 || pipeline().is_stuck();
  }

 private:
  // Under config_mutex. The sites point into the keys.
  std::map<std::tuple<int, int, std::string, std::string>, std::uint32_t> print_sites_;
};

}  // namespace

Captures& make_captures() { return *new CoreCaptures; }

}  // namespace hybridlog::core
