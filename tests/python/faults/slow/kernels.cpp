// Slow ops of a library that knows nothing of hybridlog. A comment marks the place of a delay.

#include <unistd.h>

#include <ctime>

extern "C" void compute(int microseconds) {
  const std::clock_t end = std::clock() + microseconds;
  volatile double sum = 0;
  while (std::clock() < end) {
    for (int i = 0; i < 100000; ++i) sum = sum + i;
  }
}

extern "C" void wait_for_device(int microseconds) {
  usleep(microseconds);  // place: sleeping op
}
