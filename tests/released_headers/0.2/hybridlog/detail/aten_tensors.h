// at::Tensor, and the IValues that may hold one.
//
// All that needs more than TensorBase is in templates, so that a file which has no use for
// <ATen/core/Tensor.h> or <ATen/core/ivalue.h> is spared them.
#ifndef HYBRIDLOG_DETAIL_ATEN_TENSORS_H_
#define HYBRIDLOG_DETAIL_ATEN_TENSORS_H_

#include <ATen/core/TensorBase.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <hybridlog/detail/arguments.h>
#include <hybridlog/detail/record_stream.h>
#include <hybridlog/detail/statistics.h>

#include <algorithm>
#include <cstdint>
#include <ostream>
#include <string>
#include <type_traits>
#include <utility>

namespace c10 {
struct IValue;
}

namespace hybridlog::detail {
namespace {

template <class T>
struct Description<T, std::enable_if_t<is_tensor<T>()>> {
  static std::string text(const at::TensorBase& tensor) {
    if (!tensor.defined()) return "Tensor(undefined)";
    std::string text = "Tensor(";
    text += c10::getDtypeNames(tensor.scalar_type()).first;
    text += ", ";
    text += shape_of(tensor);
    text += ", ";
    text += tensor.device().str();
    return text += ')';
  }

  static void write(std::ostream& out, const T& tensor) { out << text(tensor); }

  // Empty if the tensor has no data to read.
  static std::string statistics(const T& tensor) {
    if (!has_data(tensor)) return "";
    // So that autograd, autocast, tracers and Python's dispatch modes see none of the ops below.
    const c10::impl::ForceDispatchKeyGuard unseen(
        c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
        c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    if (tensor.scalar_type() == c10::kUInt64) return statistics_as<std::uint64_t>(tensor);
    if (c10::isIntegralType(tensor.scalar_type(), true)) return statistics_as<std::int64_t>(tensor);
    return statistics_as<double>(tensor);
  }

 private:
  static std::string shape_of(const at::TensorBase& tensor) {
    if (tensor.is_nested()) return "nested";  // It has no one shape, and sizes() would throw.
    std::string text = "[";
    // Not sizes(): while torch.compile traces, that throws, or pins a size that was to vary.
    for (const c10::SymInt& size : tensor.sym_sizes()) {
      if (text.size() > 1) text += ", ";
      text += size.is_heap_allocated() ? size.toSymNodeImplUnowned()->str()
                                       : digits_of(size.as_int_unchecked());
    }
    return text += ']';
  }

  static bool has_data(const at::TensorBase& tensor) {
    using Key = c10::DispatchKey;
    if (!tensor.defined() || tensor.is_meta() || tensor.is_nested()) return false;
    // These stand for other tensors, or for none. An op on one would run Python, or be traced.
    for (const Key key : {Key::Python, Key::Fake, Key::Functionalize, Key::FuncTorchBatched,
                          Key::FuncTorchGradWrapper}) {
      if (tensor.key_set().has(key)) return false;
    }
    // FSDP frees a parameter's storage and keeps its shape.
    return tensor.numel() == 0 || !tensor.has_storage() || tensor.storage().nbytes() != 0;
  }

  template <class Tensor>
  static auto stored_values(const Tensor& tensor) {
    if (tensor.is_quantized()) return tensor.dequantize();
    if (tensor.is_mkldnn()) return tensor.to_dense();
    if (tensor.is_sparse()) return tensor.coalesce()._values();
    return tensor.layout() == c10::kStrided ? tensor.alias() : tensor.values();
  }

  // On the host and in pieces: the device may have no memory to spare, or no op for the dtype.
  template <class Number>
  static std::string statistics_as(const T& tensor) {
    constexpr std::int64_t kPiece = 1 << 20;
    const auto values = stored_values(tensor).reshape({-1});
    Statistics<Number> statistics;
    for (std::int64_t at = 0; at < values.numel(); at += kPiece) {
      auto piece = values.narrow(0, at, std::min(kPiece, values.numel() - at)).cpu();
      if (piece.is_complex()) piece = piece.to(c10::kComplexDouble).abs();
      piece = piece.to(c10::CppTypeToScalarType<Number>::value).resolve_neg().contiguous();
      statistics.add(static_cast<const Number*>(piece.const_data_ptr()), piece.numel());
    }
    statistics.add_repeated(0, tensor.numel() - values.numel());  // what a sparse tensor leaves out
    return statistics.text();
  }
};

// As torch prints an IValue, but for the tensors in it.
template <class T>
struct Description<T, std::enable_if_t<std::is_same_v<T, c10::IValue>>> {
  static void write(std::ostream& out, const T& value) {
    if (value.isTensor()) {
      out << Description<std::decay_t<decltype(value.toTensor())>>::text(value.toTensor());
    } else if (value.isList()) {
      write_all(out, "[", value.toListRef(), "]");
    } else if (value.isTuple()) {
      const auto& elements = value.toTupleRef().elements();
      write_all(out, "(", elements, elements.size() == 1 ? ",)" : ")");
    } else if (value.isGenericDict()) {
      write_all(out, "{", value.toGenericDict(), "}");
    } else {
      out << value;
    }
  }

 private:
  template <class Range>
  static void write_all(std::ostream& out, const char* open, const Range& all, const char* close) {
    const char* separator = "";
    out << open;
    for (const auto& element : all) {
      out << std::exchange(separator, ", ");
      if constexpr (Has<KeyType, Range>::value) {
        write(out, element.key());
        write(out << ": ", element.value());
      } else {
        write(out, element);
      }
    }
    out << close;
  }
};

template <class T>
struct Adapter<T, std::enable_if_t<std::is_same_v<T, c10::IValue>>> {
  static void write(Encoder& out, const T& value) {
    if (value.isNone()) return out.add_composite(Shape::None);
    if (value.isScalar() && !value.isBool()) return out.add(value.toScalar());
    out.add(text_of([&](std::ostream& stream) { Description<T>::write(stream, value); }));
  }
};

namespace streaming {

// Keeps the stream ours after sizes(). It beats torch's template, and loses to a caller's operator.
template <class Stream = RecordStream>
Stream& operator<<(std::ostream& out, c10::IntArrayRef sizes) {
  c10::operator<<(out, sizes);
  return static_cast<Stream&>(out);
}

}  // namespace streaming
}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_ATEN_TENSORS_H_
