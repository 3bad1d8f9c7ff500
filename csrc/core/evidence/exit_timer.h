// faulthandler's timer ends the process with _exit(1), which no handler sees. So the `end` event is
// put into the status file a moment before, and taken out again if the process goes on.
#pragma once

#include <mutex>

#include "core/base/service_thread.h"
#include "core/evidence/status_file.h"
#include "core/pipeline/consumer.h"

namespace hybridlog::core {

// It has a thread of its own while the timer is set, as faulthandler does, since the watcher may
// be taking stacks just then. A forked child has its own.
class ExitTimer {
 public:
  ExitTimer(Consumer& consumer, StatusFile& status);

  // Any thread that holds no config_mutex. Pass kNever when the timer is cancelled.
  void set(Nanoseconds timeout);

 private:
  void run();
  Nanoseconds update_status();

  Consumer& consumer_;
  StatusFile& status_;
  ServiceThread thread_;
  std::mutex setter_;  // held throughout set()
  std::mutex mutex_;   // for the times, and for the line that depends on them
  Nanoseconds show_from_ = kNever;
  Nanoseconds show_until_ = kNever;
};

}  // namespace hybridlog::core
