// The `signal` event. It is made as the signal arrives, and written after the pending records.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/buffer.h"
#include "core/pipeline/event.h"

namespace hybridlog::core {

// For a signal handler, or a thread that is about to raise one.
class SignalEvent {
 public:
  enum class Fate : std::uint8_t { Survives, Unknown, Dies };  // of the process

  SignalEvent(std::string_view name, const siginfo_t& signal, const ucontext_t& context,
              bool is_crash, Fate fate, std::optional<std::string_view> fatal_message = {});

  // These two need the consumer's lock.
  void write(bool is_fatal);
  // For a fault that another library's handler may or may not recover from.
  void put_in_status_file();

 private:
  const int number_;
  const bool is_over_quota_;
  Buffer message_;
  Buffer json_;
  std::size_t size_without_stacks_ = 0;
  Event event_;
};

}  // namespace hybridlog::core
