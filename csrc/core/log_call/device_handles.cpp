#include "core/log_call/device_handles.h"

#include <utility>

#include "core/format/numbers.h"
#include "core/log_call/slow_path.h"
#include "core/process/process.h"
#include "core/signals/signals.h"

namespace hybridlog::core {
namespace {

using abi::device::Handle;
using abi::device::Runtime;

constexpr const char* kNoMemory = "there is no memory for its buffer";

void warn(int device, std::string_view cause) {
  Buffer text;
  text.append("kernels on cuda:");
  append_decimal(text, device);
  text.append(" cannot log: ");
  text.append(cause);
  log_text(&registry().own_logger, 30, text.view(), "hybridlog", 0, "");
}

// Null, or why it failed.
const char* connect(Device& device, const Runtime& runtime) {
  Buffer memory;
  if (!memory.reserve(sizeof(abi::device::State))) return kNoMemory;
  auto& state = *reinterpret_cast<abi::device::State*>(memory.data());
  const auto start_again = [&] {
    device.reader.poll(Look::Last, pipeline().rings.clock.ticks());
    device.reader.describe(state);
  };
  if (!device.is_polled.load()) {
    device.reader.describe(state);
  } else if (!pipeline().as_consumer(start_again)) {
    return "it was reset while a write to a log file hangs";
  }
  if (const char* error = runtime.connect(&device.ring, &state, &device.addresses)) return error;
  pipeline().devices.begin_polling(device);
  if (Process::get().environment.handle_signals) catch_crashes();
  return nullptr;
}

Handle addresses_on(Device& device, const Runtime& runtime) {
  const std::lock_guard guard(device.connecting);
  if (device.addresses.ring != nullptr &&
      runtime.look_up(&device.ring) != abi::device::Mapping::Lost) {
    return device.addresses;
  }
  device.addresses = {};
  if (monotonic_now() < device.next_try_at) return {};
  const char* failure = connect(device, runtime);
  // A try is too slow to make at each launch.
  if (failure != nullptr) device.next_try_at = monotonic_now() + kSecond;
  if (!std::exchange(device.is_failure_told, failure != nullptr) && failure != nullptr)
    warn(device.number, failure);
  return device.addresses;
}

}  // namespace

Handle make_device_handle(const Runtime& runtime, const Node& logger) {
  const bool is_newer = runtime.version > abi::kVersion;
  Device* device = is_newer ? nullptr : pipeline().devices.find_or_add(runtime.device);
  if (device == nullptr) {
    static std::atomic<bool> is_told{false};
    if (is_told.exchange(true)) return {};
    warn(runtime.device,
         is_newer ? "they were compiled against a newer hybridlog. Upgrade the hybridlog package."
                  : kNoMemory);
    return {};
  }
  Handle handle = addresses_on(*device, runtime);
  if (handle.ring == nullptr) return {};
  watcher().resume();
  pipeline().wake_drain();
  const int lowest = __atomic_load_n(&logger.level, __ATOMIC_RELAXED);
  for (int level = 5; level <= 50; level += 5) {
    if (level >= lowest) handle.levels |= 1U << (level / 5);
  }
  handle.logger = logger.id;
  handle.launched = pipeline().rings.clock.ticks();
  return handle;
}

}  // namespace hybridlog::core
