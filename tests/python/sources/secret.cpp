// Logs a secret to the logger `app`, and ends the process before Python can see the record.
#define HYBRIDLOG_LOGGER "app"
#include <hybridlog/hybridlog.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

namespace {

struct Farewell {
  const char* secret = nullptr;
  ~Farewell() {
    if (secret != nullptr) LOG_WARNING("last key {}", secret);
  }
} farewell;

}  // namespace

extern "C" void log_secret(const char* ending) {
  const char* secret = std::getenv("SECRET");
  const std::string how = ending;
  const auto log = [=] { LOG_WARNING("last key {}", secret, hybridlog::field("token", secret)); };
  if (how == "static destructor") {
    farewell.secret = secret;
  } else if (how == "thread") {
    std::thread(log).join();
  } else if (how == "printf") {
    std::fprintf(stderr, "last key %s\n", secret);
    std::abort();
  } else {
    LOG_DEBUG("quiet key {}", secret);
    log();
  }
  if (how == "abort") std::abort();
  if (how == "exit") std::exit(1);
  if (how == "kill") kill(getpid(), SIGKILL);
  if (how == "terminate") kill(getpid(), SIGTERM);
  if (how == "terminate") pause();
}
