// Three blocked kernels on square matrices, and a timer that logs to the logger it is given.
#include <hybridlog/hybridlog.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <numeric>
#include <string_view>
#include <vector>

namespace {

constexpr int kTrials = 3;

using Matrix = std::vector<float>;

// Calls visit(row, column) for every element, one block at a time.
template <class Visit>
void by_blocks(std::size_t n, std::size_t block, Visit visit) {
  for (std::size_t top = 0; top < n; top += block) {
    for (std::size_t left = 0; left < n; left += block) {
      for (std::size_t row = top; row < std::min(top + block, n); ++row) {
        for (std::size_t column = left; column < std::min(left + block, n); ++column) {
          visit(row, column);
        }
      }
    }
  }
}

void transpose(const Matrix& in, Matrix& out, std::size_t n, std::size_t block) {
  by_blocks(n, block, [&](auto i, auto j) { out[(j * n) + i] = in[(i * n) + j]; });
}

void symmetrize(const Matrix& in, Matrix& out, std::size_t n, std::size_t block) {
  by_blocks(n, block,
            [&](auto i, auto j) { out[(i * n) + j] = (in[(i * n) + j] + in[(j * n) + i]) / 2; });
}

void matmul(const Matrix& in, Matrix& out, std::size_t n, std::size_t block) {
  by_blocks(n, block, [&](auto i, auto k) {
    for (std::size_t j = 0; j < n; ++j) out[(i * n) + j] += in[(i * n) + k] * in[(k * n) + j];
  });
}

auto find_kernel(std::string_view name) -> decltype(&transpose) {
  if (name == "transpose") return transpose;
  if (name == "symmetrize") return symmetrize;
  if (name == "matmul") return matmul;
  return nullptr;
}

}  // namespace

// The best time of a few trials, in milliseconds.
extern "C" double time_kernel(const char* logger_name, const char* kernel_name, std::size_t n,
                              std::size_t block) {
  const hybridlog::Logger logger = hybridlog::get_logger(logger_name);
  double best = std::numeric_limits<double>::infinity();
  const auto kernel = find_kernel(kernel_name);
  if (kernel == nullptr || block == 0) {
    HYBRIDLOG_TO(logger, ERROR, "cannot run {} with block {}", kernel_name, block);
    return best;
  }
  Matrix in(n * n);
  std::iota(in.begin(), in.end(), 0.0F);
  for (int trial = 1; trial <= kTrials; ++trial) {
    Matrix out(n * n);
    const auto start = std::chrono::steady_clock::now();
    kernel(in, out, n, block);
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    HYBRIDLOG_TO(logger, DEBUG, "{} block {} trial {}: {:.3f} ms, checksum {:.6g}", kernel_name,
                 block, trial, took.count(), std::accumulate(out.begin(), out.end(), 0.0));
    best = std::min(best, took.count());
  }
  return best;
}
