// All that a log call needs of a GPU: atomics, indices and a clock. The tests have a file with the
// same names for host threads.
//
// PTX, because <cuda/atomic> is slow to compile, and its generic addresses add code to each access.
#ifndef HYBRIDLOG_DETAIL_DEVICE_THREAD_H_
#define HYBRIDLOG_DETAIL_DEVICE_THREAD_H_

#include <hybridlog/detail/device_ring.h>

#define HYBRIDLOG_DETAIL_ON_DEVICE static __device__ __forceinline__
#define HYBRIDLOG_DETAIL_KEEP_LOOP _Pragma("unroll 1")

namespace hybridlog::detail::gpu {

using abi::device::Word;

#define HYBRIDLOG_DETAIL_PTX_LOAD(name, instruction)       \
  HYBRIDLOG_DETAIL_ON_DEVICE Word name(const Word& from) { \
    Word value;                                            \
    asm volatile(instruction " %0, [%1];"                  \
                 : "=l"(value)                             \
                 : "l"(__cvta_generic_to_global(&from))    \
                 : "memory");                              \
    return value;                                          \
  }
#define HYBRIDLOG_DETAIL_PTX_STORE(name, instruction)                                      \
  HYBRIDLOG_DETAIL_ON_DEVICE void name(Word& to, Word value) {                             \
    asm volatile(instruction " [%0], %1;" ::"l"(__cvta_generic_to_global(&to)), "l"(value) \
                 : "memory");                                                              \
  }
#define HYBRIDLOG_DETAIL_PTX_UPDATE(name, instruction)                \
  HYBRIDLOG_DETAIL_ON_DEVICE Word name(Word& word, Word operand) {    \
    Word before;                                                      \
    asm volatile(instruction " %0, [%1], %2;"                         \
                 : "=l"(before)                                       \
                 : "l"(__cvta_generic_to_global(&word)), "l"(operand) \
                 : "memory");                                         \
    return before;                                                    \
  }

// Among the device's own threads.
HYBRIDLOG_DETAIL_PTX_LOAD(load_acquire, "ld.acquire.gpu.global.u64")
HYBRIDLOG_DETAIL_PTX_LOAD(load_relaxed, "ld.relaxed.gpu.global.u64")
HYBRIDLOG_DETAIL_PTX_STORE(store_release, "st.release.gpu.global.u64")
HYBRIDLOG_DETAIL_PTX_STORE(raise_release, "red.release.gpu.global.max.u64")
HYBRIDLOG_DETAIL_PTX_UPDATE(add_relaxed, "atom.relaxed.gpu.global.add.u64")
HYBRIDLOG_DETAIL_PTX_UPDATE(add_acq_rel, "atom.acq_rel.gpu.global.add.u64")

// Returns what was there, with acquire.
HYBRIDLOG_DETAIL_ON_DEVICE Word replace_zero(Word& word, Word value) {
  Word before;
  asm volatile("atom.acquire.gpu.global.cas.b64 %0, [%1], 0, %2;"
               : "=l"(before)
               : "l"(__cvta_generic_to_global(&word)), "l"(value)
               : "memory");
  return before;
}

// With the host. Over PCIe only loads and stores are atomic between the two, so raise_for_host() is
// for a word that the host just reads.
HYBRIDLOG_DETAIL_PTX_LOAD(acquire_from_host, "ld.acquire.sys.global.u64")
HYBRIDLOG_DETAIL_PTX_STORE(store_for_host, "st.relaxed.sys.global.u64")
HYBRIDLOG_DETAIL_PTX_STORE(release_to_host, "st.release.sys.global.u64")
HYBRIDLOG_DETAIL_PTX_STORE(raise_for_host, "red.relaxed.gpu.global.max.u64")

// So that nothing of this thread's is still on its way if the next instruction is a fault.
HYBRIDLOG_DETAIL_ON_DEVICE void fence_for_host() {
  asm volatile("fence.acq_rel.sys;" ::: "memory");
}

#undef HYBRIDLOG_DETAIL_PTX_LOAD
#undef HYBRIDLOG_DETAIL_PTX_STORE
#undef HYBRIDLOG_DETAIL_PTX_UPDATE

HYBRIDLOG_DETAIL_ON_DEVICE Word nanoseconds() {
  Word now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

// The rest is volatile for the caller's sake. Or else the compiler works addresses and indices out
// before the caller's loop, where they hold registers even if the level is off.
template <class T>
HYBRIDLOG_DETAIL_ON_DEVICE T* not_hoisted(T* address) {
  asm volatile("" : "+l"(address));
  return address;
}

#define HYBRIDLOG_DETAIL_PTX_FLAT_INDEX(name, index)                                          \
  HYBRIDLOG_DETAIL_ON_DEVICE Word name() {                                                    \
    unsigned x, y, z, width, height;                                                          \
    asm volatile("mov.u32 %0, %%" index ".x; mov.u32 %1, %%" index ".y; mov.u32 %2, %%" index \
                 ".z;"                                                                        \
                 : "=r"(x), "=r"(y), "=r"(z));                                                \
    asm volatile("mov.u32 %0, %%n" index ".x; mov.u32 %1, %%n" index ".y;"                    \
                 : "=r"(width), "=r"(height));                                                \
    return x + (Word{width} * (y + (height * z)));                                            \
  }

HYBRIDLOG_DETAIL_PTX_FLAT_INDEX(block, "ctaid")
HYBRIDLOG_DETAIL_PTX_FLAT_INDEX(lane, "tid")

#undef HYBRIDLOG_DETAIL_PTX_FLAT_INDEX

}  // namespace hybridlog::detail::gpu

#endif  // HYBRIDLOG_DETAIL_DEVICE_THREAD_H_
