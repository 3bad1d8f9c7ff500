// The macros while nvcc compiles for a device. It still reads the host's functions then, but only a
// call in device code is an error, and that is a few lines which name the remedy.
#ifndef HYBRIDLOG_DETAIL_DEVICE_PASS_H_
#define HYBRIDLOG_DETAIL_DEVICE_PASS_H_

#ifdef __CUDA_ARCH__

// A variable, since a call of a host function from a __host__ __device__ one is only a warning.
extern bool
    logging_works_in_host_code_only__put_this_call_under_ifndef_CUDA_ARCH__or_use_HYBRIDLOG_DEVICE_of_hybridlog_cuda_h;

namespace hybridlog::detail {
// The arguments stay, since they may be all that instantiates a kernel.
template <class... Args>
__attribute__((host, device)) void ignore(const Args&... /*args*/) {}
}  // namespace hybridlog::detail

#undef HYBRIDLOG_DETAIL_IS_ON
#define HYBRIDLOG_DETAIL_IS_ON(...) \
  ::logging_works_in_host_code_only__put_this_call_under_ifndef_CUDA_ARCH__or_use_HYBRIDLOG_DEVICE_of_hybridlog_cuda_h

#define HYBRIDLOG_DETAIL_HOST_ONLY(level, ...)                                \
  do {                                                                        \
    if constexpr (HYBRIDLOG_DETAIL_COMPILED(level)) {                         \
      struct HybridlogCall;                                                   \
      if (HYBRIDLOG_DETAIL_IS_ON()) ::hybridlog::detail::ignore(__VA_ARGS__); \
    }                                                                         \
  } while (false)

#undef HYBRIDLOG_DETAIL_LOG_IF
#define HYBRIDLOG_DETAIL_LOG_IF(level, ...) HYBRIDLOG_DETAIL_HOST_ONLY(level, __VA_ARGS__)
#undef HYBRIDLOG_DETAIL_LOG_TO
#define HYBRIDLOG_DETAIL_LOG_TO(logger, level, ...) \
  HYBRIDLOG_DETAIL_HOST_ONLY(level, logger, __VA_ARGS__)
#undef HYBRIDLOG_DETAIL_PRINTF
#define HYBRIDLOG_DETAIL_PRINTF(level, ...) HYBRIDLOG_DETAIL_HOST_ONLY(level, __VA_ARGS__)
#undef HYBRIDLOG_DETAIL_TIMED
#define HYBRIDLOG_DETAIL_TIMED(scope, level, ...) HYBRIDLOG_DETAIL_HOST_ONLY(level, __VA_ARGS__)

#endif  // __CUDA_ARCH__

#endif  // HYBRIDLOG_DETAIL_DEVICE_PASS_H_
