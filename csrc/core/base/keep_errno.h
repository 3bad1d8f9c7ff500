#pragma once

#include <cerrno>

namespace hybridlog::core {

// Restores errno, since a program may log between a failed call and its check of errno.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  const int saved_ = errno;
};

}  // namespace hybridlog::core
