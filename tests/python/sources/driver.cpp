// Stands in for a GPU's driver if it is built as libcuda.so.1, and waits as that does, by spinning.
#include <time.h>
#include <unistd.h>

#include <cmath>

namespace {

__attribute__((noinline)) double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) * 1e-9);
}

}  // namespace

extern "C" void synchronize(int milliseconds) {
#ifdef HAS_NO_FRAME_POINTER
  asm volatile("" ::: "rbp");  // a real call has a use for that register, and so saves it
#endif
  const double end = now() + (milliseconds * 1e-3);
  while (now() < end) {
  }
}

// A driver can also be set to sleep.
extern "C" void sleep_until_multiple_of(int milliseconds) {
  const double period = milliseconds * 1e-3;
  usleep(static_cast<useconds_t>((period - std::fmod(now(), period)) * 1e6));
}
