// The CUDA calls behind a handle. They are in the header, since the core links no CUDA library.
#ifndef HYBRIDLOG_DETAIL_DEVICE_RUNTIME_H_
#define HYBRIDLOG_DETAIL_DEVICE_RUNTIME_H_

#include <cuda_runtime_api.h>
#include <hybridlog/detail/call_site.h>
#include <hybridlog/detail/device_ring.h>

namespace hybridlog::detail {
namespace {

// A reset of the device undoes the mapping. After a kernel's fault, every call fails.
inline abi::device::Mapping look_up_ring(const abi::device::Ring* ring) {
  using abi::device::Mapping;
  cudaPointerAttributes found{};
  if (cudaPointerGetAttributes(&found, ring) != cudaSuccess) return Mapping::Unknown;
  return found.type == cudaMemoryTypeHost ? Mapping::Kept : Mapping::Lost;
}

// On a stream of its own, which waits for no kernel and is part of no capture.
inline cudaError_t copy_state(void* to, const abi::device::State* state) {
  cudaStream_t stream = nullptr;
  cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (error != cudaSuccess) return error;
  error = cudaMemcpyAsync(to, state, sizeof(*state), cudaMemcpyHostToDevice, stream);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
  return error;
}

// Nothing is undone after a failure, since that would wait for the device's kernels.
inline const char* connect_ring(abi::device::Ring* ring, const abi::device::State* state,
                                abi::device::Handle* handle) {
  // In the other modes these calls would ruin a graph that any thread is capturing.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaError_t error = cudaThreadExchangeStreamCaptureMode(&mode);
  if (error != cudaSuccess) return cudaGetErrorName(error);
  void* mapped = nullptr;
  void* copy = nullptr;
  if (look_up_ring(ring) != abi::device::Mapping::Kept)
    error = cudaHostRegister(ring, sizeof(*ring), cudaHostRegisterMapped);
  if (error == cudaSuccess) error = cudaHostGetDevicePointer(&mapped, ring, 0);
  if (error == cudaSuccess) error = cudaMalloc(&copy, sizeof(*state));
  if (error == cudaSuccess) error = copy_state(copy, state);
  cudaThreadExchangeStreamCaptureMode(&mode);
  if (error != cudaSuccess) return cudaGetErrorName(error);
  handle->ring = static_cast<abi::device::Ring*>(mapped);
  handle->state = static_cast<abi::device::State*>(copy);
  return nullptr;
}

inline abi::device::Handle make_handle(LoggerRef logger) noexcept {
  // An error of ours must not be found by the program's next check, and its own must be.
  const bool had_error = cudaPeekAtLastError() != cudaSuccess;
  abi::device::Handle handle{};
  abi::device::Runtime runtime{abi::kVersion, 0, look_up_ring, connect_ring};
  if (cudaGetDevice(&runtime.device) == cudaSuccess)
    HYBRIDLOG_DETAIL_CORE(device_handle)(&runtime, logger, &handle);
  if (!had_error) cudaGetLastError();
  return handle;
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_DEVICE_RUNTIME_H_
