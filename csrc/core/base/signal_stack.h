// A stack for signal handlers, without which none can run after a stack overflow.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <new>

#include "core/base/buffer.h"

namespace hybridlog::core {

// Only the pages that a handler touches take memory.
constexpr std::size_t kSignalStackSize = std::size_t{128} << 10;

// Gives this thread one if it has none, and returns it.
inline void* add_signal_stack() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return nullptr;
  stack = {map_pages(kSignalStackSize), 0, kSignalStackSize};
  if (stack.ss_sp != nullptr) sigaltstack(&stack, nullptr);
  return stack.ss_sp;
}

inline void remove_signal_stack(void* ours) {
  stack_t stack{};
  if (ours == nullptr || sigaltstack(nullptr, &stack) != 0) return;
  if (stack.ss_sp == ours) {
    stack.ss_flags = SS_DISABLE;
    if (sigaltstack(&stack, nullptr) != 0) return;
  }
  munmap(ours, kSignalStackSize);
}

// For a signal handler, whose stack may be another library's with a few kilobytes to spare.
template <class Work>
void on_large_stack(const Work& work) {
  struct Contexts {
    ucontext_t caller;
    ucontext_t callee;
  };
  constexpr std::size_t kSize = kSignalStackSize + sizeof(Contexts);
  auto* pages = static_cast<char*>(map_pages(kSize));
  if (pages == nullptr) return work();
  // A second signal would take the signal stack for unused, and overwrite this handler's frame.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  auto& [caller, callee] = *new (pages + kSignalStackSize) Contexts;
  getcontext(&callee);
  callee.uc_stack = {pages, 0, kSignalStackSize};
  callee.uc_link = &caller;
  void (*const start)(const Work*) = [](const Work* given) { (*given)(); };
  makecontext(&callee, reinterpret_cast<void (*)()>(start), 1, &work);
  swapcontext(&caller, &callee);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  munmap(pages, kSize);
}

}  // namespace hybridlog::core
