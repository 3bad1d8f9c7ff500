#include "core/api/parts.h"
#include "core/capture/torch_capture.h"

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
};

}  // namespace

Captures& make_captures() { return *new CoreCaptures; }

}  // namespace hybridlog::core
