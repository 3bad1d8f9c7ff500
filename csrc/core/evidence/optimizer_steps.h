// How often the process's optimizers have stepped. For any thread, and for signal handlers.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/buffer.h"
#include "core/format/numbers.h"

namespace hybridlog::core {

class OptimizerSteps {
 public:
  // One optimizer has made its step number `count`, from 1. True if none has made as many.
  bool note(std::uint64_t count) {
    all_.fetch_add(1);
    std::uint64_t most = busiest_.load();
    while (most < count && !busiest_.compare_exchange_weak(most, count)) {
    }
    return most < count;
  }
  std::uint64_t of_all() const { return all_.load(); }
  std::uint64_t of_busiest() const { return busiest_.load(); }

  // The key `optimizer_steps`, if there has been one.
  void append_json(Buffer& json) const {
    if (of_busiest() == 0) return;
    json.append(R"(,"optimizer_steps":)");
    append_decimal(json, of_busiest());
  }

 private:
  std::atomic<std::uint64_t> all_{0};
  std::atomic<std::uint64_t> busiest_{0};
};

}  // namespace hybridlog::core
