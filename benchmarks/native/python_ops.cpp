// Ops that log into Python. Built twice: as it is with hybridlog, and with -DGIL_BRIDGE as the
// bridge that people write by hand, which formats, takes the GIL and calls logger.info.
#include <pybind11/pybind11.h>

#include <chrono>
#include <cstdint>
#include <cstdio>

namespace py = pybind11;

#ifdef GIL_BRIDGE

static py::handle logger_info;  // Looked up once, and never released.

static void log_step(int step) {
  char text[64];
  const int size =
      std::snprintf(text, sizeof text, "step %d layer %d loss %.4f", step, step & 31, step * 0.001);
  py::gil_scoped_acquire gil;
  logger_info(py::str(text, size));
}

#else

#define HYBRIDLOG_LOGGER "bench"
#include <hybridlog/hybridlog.h>

static void log_step(int step) {
  LOG_INFO("step {} layer {} loss {:.4f}", step, step & 31, step * 0.001);
}

#endif

static void log_many(int count) {
  for (int step = 0; step < count; ++step) log_step(step);
}

// Seconds a tile. The work is counted, not timed, so whatever delays the thread shows.
static double run_kernel(int tiles, int work_a_tile) {
  const auto start = std::chrono::steady_clock::now();
  uint64_t state = 1;
  for (int tile = 0; tile < tiles; ++tile) {
    for (int i = 0; i < work_a_tile; ++i) {
      state = state * state + 1;
      asm volatile("" : "+r"(state));
    }
    log_step(tile);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / tiles;
}

PYBIND11_MODULE(python_ops, module) {
#ifdef GIL_BRIDGE
  py::object info = py::module_::import("logging").attr("getLogger")("bench").attr("info");
  logger_info = info.release();
#endif
  module.def("log_once", log_step);
  module.def("log_many", log_many, py::call_guard<py::gil_scoped_release>());
  module.def("run_kernel", run_kernel, py::call_guard<py::gil_scoped_release>());
}
