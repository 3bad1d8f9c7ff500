// Scopes, for test_scopes.py. It is built both linked and with HYBRIDLOG_OPTIONAL.
#define HYBRIDLOG_LOGGER "scoped"
#include <hybridlog/hybridlog.h>
#include <hybridlog/mllog.h>
#include <pthread.h>
#include <sys/resource.h>

#include <cstdlib>
#include <string>

using hybridlog::field;

extern "C" {

void within(int layer, const char* name, void (*body)()) {
  HYBRIDLOG_SCOPE(field("layer", layer), field("label", name));
  body();
}

void say(int number) { LOG_WARNING("said {}", number); }

void every_kind() {
  const hybridlog::Logger other = hybridlog::get_logger("scoped.other");
  HYBRIDLOG_SCOPE(field("layer", 3));
  LOG_WARNING("plain");
  HYBRIDLOG_TO(other, WARNING, "to {}", 1);
  HYBRIDLOG_STREAM(WARNING) << "stream";
  HYBRIDLOG_PRINTF(WARNING, "printf %d", 2);
  other.log(hybridlog::Level::Warning, "text");
  HYBRIDLOG_TIMED(WARNING, "timed");
}

void nested() {
  hybridlog::Scope kept;
  LOG_WARNING("before");
  {
    std::string label = "first";
    HYBRIDLOG_SCOPE(field("layer", 1), field("label", label));
    label = "changed";
    try {
      HYBRIDLOG_SCOPE(field("layer", 2), field("ratio", 0.5));
      kept = hybridlog::current_scope();
      LOG_WARNING("inner");
      LOG_WARNING("own", field("layer", 9));
      HYBRIDLOG_SCOPE(kept);
      LOG_WARNING("again");
      throw 0;
    } catch (int) {
      LOG_WARNING("outer");
    }
  }
  LOG_WARNING("after");
  pthread_t thread{};
  const auto work = [](void* scope) -> void* {
    HYBRIDLOG_SCOPE(*static_cast<hybridlog::Scope*>(scope), field("ratio", 0.25));
    LOG_WARNING("carried");
    return nullptr;
  };
  pthread_create(&thread, nullptr, work, &kept);
  pthread_join(thread, nullptr);
}

void mlperf() {
  HYBRIDLOG_MLLOG_EVENT("accuracy", 0.75, field("epoch_num", 3));
  LOG_WARNING("after the event");
}

void last_words(const char* token) {
  HYBRIDLOG_SCOPE(field("token", token));
  LOG_WARNING("last words");
  std::abort();
}

void flood(int count) {
  for (int i = 0; i < count; ++i) {
    {
      HYBRIDLOG_SCOPE(field("layer", i));
      LOG_WARNING("{}", i);
    }
    LOG_WARNING("none");
  }
}

void without_memory() {
  const std::string big(1 << 20, 'x');
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit none{0, before.rlim_max};
  {
    HYBRIDLOG_SCOPE(field("layer", 1));
    LOG_WARNING("outer");
    hybridlog::flush();
    setrlimit(RLIMIT_AS, &none);
    HYBRIDLOG_SCOPE(field("layer", 2), field("a", big), field("b", big), field("c", big));
    setrlimit(RLIMIT_AS, &before);
    LOG_WARNING("inner");
  }
  HYBRIDLOG_SCOPE(field("layer", 3));
  LOG_WARNING("later");
}
}
