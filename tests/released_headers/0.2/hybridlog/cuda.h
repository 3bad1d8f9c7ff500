// Logs from CUDA device code into Python's `logging`. Experimental: it has not yet run on a GPU.
//
//   __global__ void attend(float* x, hybridlog::cuda::Logger log) {
//     if (isnan(x[threadIdx.x])) HYBRIDLOG_DEVICE(log, WARNING, "NaN at {}", threadIdx.x);
//   }
//   attend<<<grid, block, 0, stream>>>(x, hybridlog::cuda::logger());
#ifndef HYBRIDLOG_CUDA_H_
#define HYBRIDLOG_CUDA_H_

#include <hybridlog/hybridlog.h>
// After it, for its message about old standards.
#include <hybridlog/detail/device_runtime.h>

#include <string_view>

namespace hybridlog {

namespace detail {
HYBRIDLOG_DETAIL_BEGIN_MODE
struct Kernels;
HYBRIDLOG_DETAIL_END_MODE
}  // namespace detail

namespace cuda {
HYBRIDLOG_DETAIL_BEGIN_MODE

// A kernel's argument: a logger, with the level that it had when the handle was made. One that is
// default-constructed or zeroed logs nothing.
class Logger {
  friend struct detail::Kernels;

  abi::device::Handle on_device_{};
  detail::LoggerRef on_host_{};
};

HYBRIDLOG_DETAIL_END_MODE
}  // namespace cuda

namespace detail {
HYBRIDLOG_DETAIL_BEGIN_MODE

struct Kernels {
  static HYBRIDLOG_DETAIL_INLINE cuda::Logger logger(LoggerRef ref, abi::device::Handle handle) {
    cuda::Logger made;
    made.on_device_ = handle;
    made.on_host_ = ref;
    return made;
  }
  static HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE const abi::device::Handle& on_device(
      const cuda::Logger& logger) {
    return logger.on_device_;
  }
  static HYBRIDLOG_DETAIL_INLINE LoggerRef on_host(const cuda::Logger& logger) {
    return logger.on_host_;
  }
};

HYBRIDLOG_DETAIL_END_MODE

// nvcc lays a lambda's captures out by their first use, in each of its passes, and refuses a first
// use under `if constexpr`. So a call begins with the same use of them all in both.
template <class... Args>
static HYBRIDLOG_DETAIL_ANYWHERE HYBRIDLOG_DETAIL_INLINE void capture(Args... /*args*/) {}

static inline LoggerRef ref_of_logger(const cuda::Logger& logger) noexcept {
  static constexpr abi::Gate kShut{INT32_MAX};
  const LoggerRef ref = Kernels::on_host(logger);
#ifdef HYBRIDLOG_OPTIONAL
  return ref.address != 0 ? ref : ref_to(&kShut);
#else
  return ref != nullptr ? ref : &kShut;
#endif
}

}  // namespace detail

namespace cuda {

// For a launch on the current device. The first call for a device allocates, as cudaMalloc() does.
// Static, since the default is this file's logger.
static inline Logger logger(std::string_view name = HYBRIDLOG_DETAIL_LOGGER) noexcept {
  const detail::LoggerRef ref = detail::ref_of_logger(get_logger(name));
  return detail::Kernels::logger(ref, detail::make_handle(ref));
}

}  // namespace cuda
}  // namespace hybridlog

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define HYBRIDLOG_DETAIL_DEVICE(...) \
  static_assert(false, "HYBRIDLOG_DEVICE needs sm_70; put it under #if __CUDA_ARCH__ >= 700")
#elif defined(__CUDA_ARCH__) || defined(HYBRIDLOG_DETAIL_ON_DEVICE)
#include <hybridlog/detail/device_call.h>
#else
// A __host__ __device__ function that runs on the host logs as any host code does.
#define HYBRIDLOG_DETAIL_DEVICE(...) HYBRIDLOG_DETAIL_LOG_TO(__VA_ARGS__)
#endif

// `level` is TRACE, DEBUG, INFO, WARNING, ERROR or CRITICAL.
#define HYBRIDLOG_DEVICE(logger, level, ...)                                      \
  do {                                                                            \
    if (false) ::hybridlog::detail::capture(logger, __VA_ARGS__);                 \
    HYBRIDLOG_DETAIL_DEVICE(logger, HYBRIDLOG_DETAIL_LEVEL_##level, __VA_ARGS__); \
  } while (false)

#endif  // HYBRIDLOG_CUDA_H_
