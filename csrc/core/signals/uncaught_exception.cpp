#include "core/signals/uncaught_exception.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unwind.h>

#include <array>
#include <csignal>
#include <cstring>
#include <exception>
#include <typeinfo>

#include "core/base/text.h"
#include "core/process/process.h"
#include "core/stacks/native_stack.h"

namespace hybridlog::core {
namespace {

constexpr std::size_t kStackSize = std::size_t{1} << 20;
constexpr suseconds_t kMostMicroseconds = 500'000;

// GCC 14 and later call it where an exception leaves a noexcept function.
const void* const call_terminate = dlsym(RTLD_DEFAULT, "__cxa_call_terminate");

template <class Function>
Address start_of(Function* function) {
  return reinterpret_cast<Address>(function);
}

// A `catch` block has an exception too, and may abort for a reason of its own. For a noexcept
// function, the unwinder can call the terminate handler directly.
bool is_terminating(const ucontext_t& context) {
  NativeStack stack;
  stack.use_in_place(Registers::of(context), false);
  Libraries libraries;
  return stack.is_inside({start_of(std::terminate), address_of(call_terminate),
                          start_of(_Unwind_RaiseException), start_of(_Unwind_Resume)},
                         libraries);
}

struct Description {
  std::array<char, 512> type{};
  std::array<char, 8192> text{};
};

template <std::size_t Size>
void copy_text(const char* from, std::array<char, Size>& to) {
  if (from != nullptr) std::strncpy(to.data(), from, Size - 1);
}

void exit_at_fault_or_timeout() {
  struct sigaction leave{};
  leave.sa_handler = _exit;
  sigset_t unblocked;
  sigemptyset(&unblocked);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGALRM}) {
    sigaction(number, &leave, nullptr);
    sigaddset(&unblocked, number);
  }
  pthread_sigmask(SIG_UNBLOCK, &unblocked, nullptr);
  const itimerval once{{}, {0, kMostMicroseconds}};
  setitimer(ITIMER_REAL, &once, nullptr);
}

int describe_in_child(void* result) {
  Description& description = *static_cast<Description*>(result);
  exit_at_fault_or_timeout();
  if (!std::current_exception()) _exit(0);
  const char* type = ::abi::__cxa_current_exception_type()->name();
  copy_text(type, description.type);
  copy_text(::abi::__cxa_demangle(type, nullptr, nullptr, nullptr), description.type);
  try {
    throw;
  } catch (const std::exception& error) {
    copy_text(error.what(), description.text);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no text
  }
  _exit(0);
}

// what() is the program's code, which may allocate, hang or crash. So a child calls it. As after
// vfork(), the child shares this thread's memory, and its exception, while the thread waits.
void describe(Description& description) {
  auto* stack = static_cast<char*>(map_pages(kStackSize));
  if (stack == nullptr) return;
  const int child =
      clone(describe_in_child, stack + kStackSize, CLONE_VM | CLONE_VFORK, &description);
  if (child > 0) waitpid(child, nullptr, static_cast<int>(__WCLONE));
  munmap(stack, kStackSize);
}

// The default terminate handler prints it. But captured output goes through the program's masks.
bool has_text_been_printed() {
#ifdef __GLIBCXX__
  return std::get_terminate() == __gnu_cxx::__verbose_terminate_handler &&
         !Process::get().has_captured_output.load();
#else
  return false;
#endif
}

}  // namespace

void append_uncaught_exception(Buffer& json, const ucontext_t& context) {
  if (!is_terminating(context)) return;
  Description description;
  describe(description);
  if (description.type.front() == '\0') return;
  const std::string_view text = description.text.data();
  const bool is_withheld =
      evidence().withholds_texts.load() && !text.empty() && !has_text_been_printed();
  json.append(R"(,"type":)");
  append_json_string(json, description.type.data());
  json.append(R"(,"text":)");
  append_json_string(json, is_withheld ? "<withheld>" : text);
}

}  // namespace hybridlog::core
