// The core's half of hybridlog::testing::Capture.
#pragma once

#include <hybridlog/detail/abi/abi.h>

#include <string_view>

#include "core/base/buffer.h"

struct hybridlog::abi::Capture {
  std::string_view logger;  // a Node's name, or empty for the root
  int level = 0;
  bool opens_gates = true;  // under config_mutex
  // Under the consumer's lock: each is a CapturedRecord, then its file, then its text.
  core::Buffer records;

  // Whether that is its logger, or one below it.
  bool covers(std::string_view name) const {
    return logger.empty() || (name.substr(0, logger.size()) == logger &&
                              (name.size() == logger.size() || name[logger.size()] == '.'));
  }
};
