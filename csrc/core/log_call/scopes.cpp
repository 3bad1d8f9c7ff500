#include "core/log_call/scopes.h"

#include <hybridlog/detail/scope_list.h>
#include <pthread.h>

#include "core/format/values.h"
#include "core/process/process.h"

namespace hybridlog::core {
namespace {

using detail::ScopeList;

// Not thread_local, whose first use on a thread allocates, and aborts the process if it cannot.
class ThreadScopes {
 public:
  ScopeList load() const { return ScopeList(has_key_ ? pthread_getspecific(key_) : nullptr); }
  // Only a thread's first store can fail.
  bool store(const ScopeList& scopes) const {
    return has_key_ && pthread_setspecific(key_, scopes.stored()) == 0;
  }

 private:
  pthread_key_t key_{};
  const bool has_key_ =
      pthread_key_create(&key_, [](void* stored) { ScopeList(stored).clear(); }) == 0;
};

// Made as the core is loaded, so that no thread ever waits for it. The rings' key comes first.
const ThreadScopes& thread_scopes() {
  static const ThreadScopes scopes = (Process::get(), ThreadScopes());
  return scopes;
}
__attribute__((constructor)) void load() { thread_scopes(); }

bool take_field(std::string_view& values, std::string_view& key, std::string_view& field) {
  ValueReader reader(values);
  for (Value value; reader.next(value); values = reader.rest()) {
    if (!value.is_field) continue;
    key = value.key;
    field = {values.data(), values.size() - reader.rest().size()};
    values = reader.rest();
    return true;
  }
  return false;
}

}  // namespace

char* enter_scope(std::size_t size) {
  ScopeList scopes = thread_scopes().load();
  char* const fields = scopes.enter(size);
  if (!thread_scopes().store(scopes) && fields != nullptr) {
    scopes.leave(fields);
    return nullptr;
  }
  if (Producer* producer = pipeline().rings.producers.current()) {
    producer->may_be_in_scope = true;
    producer->ring.hide_room();
  }
  return fields;
}

void leave_scope(char* fields) {
  ScopeList scopes = thread_scopes().load();
  scopes.leave(fields);
  thread_scopes().store(scopes);
  if (Producer* producer = scopes.empty() ? pipeline().rings.producers.current() : nullptr) {
    producer->may_be_in_scope = false;
    producer->ring.show_room();
  }
}

std::size_t scope_size() {
  ScopeList scopes = thread_scopes().load();
  const void* const before = scopes.stored();
  const std::size_t size = scopes.prune();
  if (scopes.stored() != before) thread_scopes().store(scopes);
  return size;
}

std::size_t append_scope_fields(char* values, std::size_t size) {
  return thread_scopes().load().append_fields<take_field>(values, size);
}

}  // namespace hybridlog::core
