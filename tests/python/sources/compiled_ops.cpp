// Operators that log, for torch.compile.
#define HYBRIDLOG_LOGGER "ops"
#include <ATen/core/Tensor.h>
#include <hybridlog/hybridlog.h>
#include <torch/library.h>

namespace {

at::Tensor twice(const at::Tensor& input) {
  LOG_INFO("twice of {}", input.numel());
  return input.add(input);
}

void inspect(const at::Tensor& input) { LOG_INFO("inspected {}", input.numel()); }

}  // namespace

TORCH_LIBRARY(ops, library) {
  library.def("twice(Tensor input) -> Tensor");
  library.def("inspect(Tensor input) -> ()");
  library.def("inspect_kept(Tensor input) -> ()");
}

TORCH_LIBRARY_IMPL(ops, CPU, library) {
  library.impl("twice", twice);
  library.impl("inspect", inspect);
  library.impl("inspect_kept", inspect);
}
