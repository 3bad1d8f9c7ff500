// All that a log call touches. The consumer empties it, and a forked child makes another.
#pragma once

#include "core/base/clock.h"
#include "core/ring/counters.h"
#include "core/ring/producers.h"

namespace hybridlog::core {

struct Rings {
  Rings(std::size_t cap, bool use_counter)
      : budget(cap), clock(use_counter), producers(budget, use_counter) {}

  Budget budget;
  RecordCounters counters;
  Clock clock;
  Producers producers;
};

}  // namespace hybridlog::core
