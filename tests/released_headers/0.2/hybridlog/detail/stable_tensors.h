// torch::stable::Tensor, printed as an at::Tensor is.
//
// It includes only torch's C functions, since the stable C++ headers add global names. What it
// uses of those is looked up through the tensor's type.
#ifndef HYBRIDLOG_DETAIL_STABLE_TENSORS_H_
#define HYBRIDLOG_DETAIL_STABLE_TENSORS_H_

#include <hybridlog/detail/kinds.h>
#include <hybridlog/detail/record_stream.h>
#include <hybridlog/detail/statistics.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hybridlog::detail {
namespace {

template <class T>
struct Description<T, std::void_t<StableTensor<T>>> {
  static std::string text(const T& tensor) {
    if (!tensor.defined()) return "Tensor(undefined)";
    std::string text = "Tensor(" + dtype_of(tensor) + ", [";
    for (std::int64_t i = 0; i < tensor.dim(); ++i) {
      text.append(i == 0 ? "" : ", ").append(digits_of(tensor.size(i)));
    }
    const auto device = tensor.device();
    text.append("], ").append(name_of(device.type()));
    if (device.index() >= 0) text.append(":").append(digits_of(device.index()));
    return text += ')';
  }

  static void write(std::ostream& out, const T& tensor) { out << text(tensor); }

  // Empty if the tensor has no data to read, or none that the stable ABI can reach.
  static std::string statistics(const T& tensor) {
    if (!tensor.defined() || tensor.layout() != decltype(tensor.layout())::Strided) return "";
    if (tensor.device().type() == decltype(tensor.device().type())::Meta) return "";
    if (tensor.numel() == 0) return Statistics<double>().text();
    const std::string dtype = dtype_of(tensor);
    if (dtype.find("complex") == 0 || !has_storage(tensor)) return "";
    if (dtype.find("float") != dtype.npos) {
      return statistics_as<double>(tensor, aoti_torch_dtype_float64());
    }
    // The cast to int64 keeps a uint64's bits.
    return dtype == "uint64" ? statistics_as<std::uint64_t>(tensor, aoti_torch_dtype_int64())
                             : statistics_as<std::int64_t>(tensor, aoti_torch_dtype_int64());
  }

 private:
  // Python's name for it, which the stable ABI does not give.
  static std::string dtype_of(const T& tensor) {
    constexpr std::pair<std::string_view, const char*> kNames[] = {{"Byte", "uint8"},
                                                                   {"Char", "int8"},
                                                                   {"Short", "int16"},
                                                                   {"Int", "int32"},
                                                                   {"Long", "int64"},
                                                                   {"Half", "float16"},
                                                                   {"Float", "float32"},
                                                                   {"Double", "float64"},
                                                                   {"ComplexHalf", "complex32"},
                                                                   {"ComplexFloat", "complex64"},
                                                                   {"ComplexDouble", "complex128"}};
    std::string name = toString(tensor.scalar_type());
    for (const auto& names : kNames) {
      if (name == names.first) return names.second;
    }
    for (char& letter : name) {
      if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return name;
  }

  template <class DeviceType>
  static const char* name_of(DeviceType type) {
    if (type == DeviceType::CPU) return "cpu";
    if (type == DeviceType::CUDA) return "cuda";
    if (type == DeviceType::Meta) return "meta";
    if (type == DeviceType::XPU) return "xpu";
    if (type == DeviceType::MPS) return "mps";
    return type == DeviceType::PrivateUse1 ? "privateuseone" : "unknown";
  }

  static bool has_storage(const T& tensor) {
    std::int64_t size = 0;
    return aoti_torch_get_storage_size(tensor.get(), &size) == 0 && size != 0 &&
           tensor.data_ptr() != nullptr;
  }

  // From a dense copy on the host.
  template <class Number>
  static std::string statistics_as(const T& tensor, std::int32_t dtype) {
    const auto sizes = tensor.sizes();
    std::vector<std::int64_t> strides(sizes.size(), 1);
    for (std::size_t i = sizes.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * sizes[i - 1];
    decltype(tensor.get()) handle = nullptr;
    if (aoti_torch_empty_strided(tensor.dim(), sizes.data(), strides.data(), dtype,
                                 aoti_torch_device_type_cpu(), 0, &handle) != 0) {
      return " <out of memory>";
    }
    const T copy(handle);
    if (aoti_torch_copy_(handle, tensor.get(), 0) != 0) return " <cannot copy the data>";
    Statistics<Number> statistics;
    statistics.add(static_cast<const Number*>(copy.data_ptr()), copy.numel());
    return statistics.text();
  }
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_STABLE_TENSORS_H_
