// Reads memory that may be gone. The kernel does the copying, so a bad address is an error and
// never a fault. Safe in a signal handler.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace hybridlog::core {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// How many bytes it could copy, up to the first page that is not there.
inline std::size_t peek_some(Address from, void* to, std::size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  long copied = syscall(SYS_process_vm_readv, getpid(), &local, 1UL, &remote, 1UL, 0UL);
  if (copied < 0 && errno != EFAULT) {  // a sandbox refuses the call
    const int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0) return 0;
    copied = pread(memory, to, size, static_cast<off_t>(from));
    close(memory);
  }
  return copied > 0 ? static_cast<std::size_t>(copied) : 0;
}

template <class T>
bool peek(Address from, T& to) {
  return from != 0 && peek_some(from, &to, sizeof(T)) == sizeof(T);  // NOLINT(bugprone-sizeof-*)
}

// False in a sandbox that allows neither way.
inline bool can_peek() {
  char byte = 0;
  return peek(address_of("any"), byte);
}

}  // namespace hybridlog::core
