// What the files that implement services.h share.
#pragma once

#include <mutex>
#include <utility>

#include "core/api/services.h"
#include "core/base/config_mutex.h"
#include "core/capture/output_capture.h"
#include "core/capture/torch_capture.h"
#include "core/process/process.h"

namespace hybridlog::core {

Lifecycle& make_lifecycle();
Configuration& make_configuration();
SinkControl& make_sink_control();
Captures& make_captures();
Delivery& make_delivery();
EvidenceControl& make_evidence_control();

// Pipeline::change(), for which captured lines count as logged. `apply` may outlive the call.
inline void change(std::function<void()> apply) {
  catch_up_with_output(kCatchUpTimeout);
  pipeline().change(std::move(apply));
}

}  // namespace hybridlog::core
