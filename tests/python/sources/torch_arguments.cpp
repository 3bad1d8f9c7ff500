// An op for each way to log torch's values. test_torch_arguments.py calls them.
#include <ATen/core/Formatting.h>
#include <ATen/core/Tensor.h>
#include <c10/util/Logging.h>
#include <hybridlog/torch.h>
#include <torch/library.h>

#include <iomanip>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace {

struct Id {};
std::ostream& operator<<(std::ostream& out, const std::pair<Id, int>& /*pair*/) {
  return out << "own";
}
std::ostream& operator<<(std::ostream& out, const std::vector<std::optional<Id>>& /*ids*/) {
  return out << "own";
}

std::ostream& operator<<(std::ostream& out, const std::pair<Id, at::Tensor>& /*pair*/) {
  return out << "own";
}

enum Plain { kZero };

struct AnyStream {};
template <class Stream>
std::ostream& operator<<(Stream& out, const AnyStream& /*value*/) {
  return out << "any";
}

// Its operator is outside its namespace.
namespace caller {
struct Mine {};
}  // namespace caller
std::ostream& operator<<(std::ostream& out, caller::Mine /*value*/) { return out << "mine"; }

void show(const at::Tensor& x) { LOG_INFO("{}", x); }
void show_optional(const std::optional<at::Tensor>& x) { LOG_INFO("{}", x); }
void show_list(at::TensorList list) { LOG_INFO("{}", list); }
void show_undefined() { LOG_INFO("{}", at::Tensor()); }
void show_facts(const at::Tensor& x) { LOG_INFO("{} {} {}", x.sizes(), x.device(), x.dtype()); }
void show_field(const at::Tensor& x) { LOG_INFO("", hybridlog::field("value", x)); }
void show_halves() {
  LOG_INFO("{} {:.3f} {}", at::Half(1.5), at::BFloat16(0.25), std::vector<at::Half>{1, 0.5});
}
void show_half_field() { LOG_INFO("", hybridlog::field("value", at::Half(1.5))); }

void show_numbers(const at::Tensor& x) {
  LOG_INFO("{:.3} {:.4f} {} {} {} {} {:#x} {:.2f} {} {:.2f} {} {:.1f}", c10::Scalar(12345.678),
           x.max().item(), c10::Scalar(true), c10::Scalar(-1), c10::Scalar(UINT64_MAX),
           c10::Scalar(c10::complex<double>(1, 2)), c10::SymInt(16), c10::SymFloat(0.5),
           c10::SymBool(false), c10::Float8_e4m3fn(0.5F), c10::Float8_e5m2(1.5F),
           c10::complex<at::Half>(1, 2));
}
void show_sym_sizes(const at::Tensor& x) { LOG_INFO("{} {:#x}", x.sym_sizes(), x.sym_size(0)); }

void show_holders(at::OptionalIntArrayRef some, at::OptionalIntArrayRef none) {
  const std::vector<std::optional<std::int64_t>> sizes{std::nullopt, 1};
  LOG_INFO("{} {} {:.2f} {} {}", some, none, std::optional<c10::Scalar>(), c10::ArrayRef(sizes),
           std::optional(at::kFloat));
}

void show_lists(const at::Tensor& x) {
  LOG_INFO("{} {} {}", c10::List<at::Tensor>({x}),
           c10::List<std::optional<at::Tensor>>({x, std::nullopt}), c10::List<double>({0.5}));
}

// torch's logging header makes all of these stream, in its own way.
void show_beside_torchs_operators() {
  LOG_INFO("{} {} {} {} {}", std::pair(1, true), std::map<std::string, double>{{"a", 0.1}},
           std::vector<std::pair<int, std::optional<int>>>{{1, {}}}, std::pair<Id, int>(),
           std::vector<std::optional<Id>>());
}

void show_values(const at::Tensor& x) {
  using c10::IValue;
  c10::Dict<std::string, at::Tensor> dict;
  dict.insert("k", x);
  const IValue tuple = c10::ivalue::Tuple::create(std::vector{x}, 1.0, "a");
  LOG_INFO("{} {} {} {:.3} {:#x} {} {} {} {}", IValue(x), tuple, IValue(dict), IValue(12345.678),
           IValue(16), IValue(), IValue(true), IValue(std::vector<std::int64_t>{1, 2}),
           IValue(c10::ivalue::Tuple::create(1)));
}

void stream(const at::Tensor& x) {
  HYBRIDLOG_STREAM(INFO) << x << ' ' << 1 << std::string(" a ") << x.sizes() << " " << x.device()
                         << " " << c10::IValue(x) << " " << kZero << " " << at::TensorList(x) << " "
                         << std::vector<c10::IValue>{x, 2} << " " << std::optional<at::Tensor>()
                         << " " << std::flush << std::setw(1) << x << std::endl;
}

// Each of these has an operator<< that returns a plain std::ostream.
void stream_after_others(const at::Tensor& x) {
  HYBRIDLOG_STREAM(INFO) << std::vector{1, 2} << x << x.sym_sizes() << x << std::pair(1, 2) << x
                         << std::shared_ptr<int>() << x << caller::Mine{} << x << AnyStream{} << x;
}

void stream_holders(const at::Tensor& x) {
  const std::map<std::string, std::vector<at::Tensor>> map{{"k", {x}}};
  const at::Tensor array[] = {x};
  HYBRIDLOG_STREAM(INFO) << map << std::pair(1, x) << std::tuple(std::optional(x), "a") << array
                         << std::vector{std::pair(c10::IValue(x), 0.5)} << std::cref(x)
                         << std::variant<int, at::Tensor>(x) << c10::SmallVector<at::Tensor, 1>{x}
                         << std::pair(Id(), x);
}

// These have no operator<<, but convert to a tensor or an IValue.
void show_stand_ins(const at::Tensor& x, bool is_streamed) {
  c10::List<at::Tensor> list({x});
  c10::impl::GenericDict dict(c10::StringType::get(), c10::TensorType::get());
  dict.insert("k", x);
  if (is_streamed) {
    HYBRIDLOG_STREAM(INFO) << list[0] << ' ' << dict << ' ' << list;
  } else {
    LOG_INFO("{} {}", list[0], dict);
  }
}

void summarise(const at::Tensor& x) { LOG_INFO("{}", hybridlog::summary(x)); }
void summarise_undefined() { summarise(at::Tensor()); }
void summarise_while_off(const at::Tensor& x) {
  const auto summary = hybridlog::summary(x);
  LOG_DEBUG("{}", summary);
  HYBRIDLOG_STREAM(DEBUG) << summary;
}
void stream_summary(const at::Tensor& x) { HYBRIDLOG_STREAM(INFO) << hybridlog::summary(x); }

// The CPU stands in for a device whose stream is being captured.
void summarise_while_capturing(const at::Tensor& x) {
  struct Capturing : c10::impl::NoOpDeviceGuardImpl<c10::kCPU> {
    bool isStreamCapturing(const c10::Stream& /*stream*/) const override { return true; }
  } const capturing;
  const auto* const real = c10::impl::getDeviceGuardImpl(c10::kCPU);
  c10::impl::registerDeviceGuard(c10::kCPU, &capturing);
  summarise(x);
  c10::impl::registerDeviceGuard(c10::kCPU, real);
}

at::Tensor kept;
void keep(const at::Tensor& x) { kept = x; }

}  // namespace

// Past the dispatcher, which would first hand the call to Python's modes and subclasses.
extern "C" void summarise_kept() { summarise(std::exchange(kept, {})); }

TORCH_LIBRARY(arguments, library) {
  library.def("show", show).def("show_facts", show_facts);
  library.def("show_field", show_field).def("show_numbers", show_numbers);
  library.def("show_sym_sizes", show_sym_sizes).def("show_values", show_values);
  library.def("stream", stream).def("summarise", summarise);
  library.def("summarise_while_off", summarise_while_off).def("stream_summary", stream_summary);
  library.def("keep", keep).def("summarise_while_capturing", summarise_while_capturing);
  library.def("stream_after_others", stream_after_others).def("stream_holders", stream_holders);
  library.def("show_stand_ins", show_stand_ins);
  library.def("show_optional", show_optional).def("show_list", show_list);
  library.def("show_undefined", show_undefined).def("show_halves", show_halves);
  library.def("show_half_field", show_half_field).def("show_holders", show_holders);
  library.def("show_beside_torchs_operators", show_beside_torchs_operators);
  library.def("summarise_undefined", summarise_undefined).def("show_lists", show_lists);
}
