// The unwinder against real frames. The compiler and glibc say what it should find.
#include "core/stacks/native_stack.h"

#include <execinfo.h>
#include <gtest/gtest.h>

#include <csignal>
#include <functional>
#include <thread>

#include "compiled_frames.h"
#include "core/base/kernel_files.h"
#include "core/base/signal_stack.h"
#include "walked_frames.h"

namespace hybridlog::core {
namespace {

using Functions = std::vector<void (*)(CallChain&)>;

const Functions kEveryKind{realigned_frame,
                           plain_frame,
                           alloca_frame,
                           large_frame,
                           frame_that_reuses_the_frame_pointer,
                           frame_with_a_cleanup};

// add() is safe in a signal handler, which ThreadSanitizer checks.
class Walks {
 public:
  void add(const ucontext_t& context, bool is_raised = false, Address end = 0) {
    NativeStack stack;
    stack.use_in_place(Registers::of(context), is_raised);
    stack.append_json(lines_, libraries_, end);
    lines_.append('\n');
  }
  std::vector<Frames> all() const {
    std::vector<Frames> walks;
    for (std::string_view rest = lines_.view(); !rest.empty();)
      walks.push_back(parse_frames(take_line(rest), libraries_));
    return walks;
  }

 private:
  Libraries libraries_;
  Buffer lines_;
};

// Those from `first` on. The ones before it are the test's own, or a sanitizer's.
Frames from(Address first, const Frames& frames, std::size_t count = SIZE_MAX) {
  Frames rest(std::find(frames.begin(), frames.end(), first), frames.end());
  rest.resize(std::min(count, rest.size()));
  return rest;
}

// An address inside the call of each function so far, innermost first.
Frames calls_of(const CallChain& chain) {
  Frames calls;
  for (std::size_t depth = chain.depth; depth-- != 0;)
    calls.push_back(chain.return_addresses[depth] - 1);
  return calls;
}

void expect_calls(const Frames& frames, const Frames& calls) {
  EXPECT_EQ(from(calls.front(), frames, calls.size()), calls);
}

CallChain chain;

// Calls the functions one inside the other, and `work` inside the last.
void call_inside(const Functions& functions, const std::function<void()>& work) {
  static const std::function<void()>* innermost;
  innermost = &work;
  chain = {};
  *std::copy(functions.begin(), functions.end(), chain.functions.begin()) = [](CallChain&) {
    (*innermost)();
  };
  chain.functions[0](chain);
}

void expect_walk_as_glibc_does() {
  ucontext_t context;
  getcontext(&context);
  Walks walks;
  walks.add(context);
  const Frames frames = walks.all().at(0);
  expect_calls(frames, calls_of(chain));
  std::array<void*, 64> returns{};
  const int count = backtrace(returns.data(), returns.size());
  Frames glibcs;
  for (int i = 0; i < count; ++i) glibcs.push_back(address_of(returns[i]) - 1);
  EXPECT_EQ(from(calls_of(chain).front(), frames), from(calls_of(chain).front(), glibcs));
}

TEST(NativeStack, WalksEachKindOfFrameInsideEachOtherToTheProgramsStart) {
  for (const auto outer : kEveryKind) {
    for (const auto inner : kEveryKind) {
      if (inner != outer) call_inside({outer, inner}, expect_walk_as_glibc_does);
    }
  }
}

TEST(NativeStack, WalksToAThreadsStart) {
  std::thread([] { call_inside(kEveryKind, expect_walk_as_glibc_does); }).join();
}

TEST(NativeStack, WalksACopyAfterTheFramesAreGone) {
  NativeStack stack;
  call_inside(kEveryKind, [&] {
    ucontext_t context;
    getcontext(&context);
    stack.copy(Registers::of(context));
  });
  const Frames calls = calls_of(chain);
  call_inside({plain_frame, large_frame, alloca_frame}, [] {});
  Libraries libraries;
  expect_calls(walk(stack, libraries), calls);
}

#ifdef __x86_64__

class HandledSignal {
 public:
  HandledSignal(int number, std::function<void(ucontext_t&)> handler, int flags = 0)
      : number_(number) {
    handlers[number] = std::move(handler);
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO | flags;
    action.sa_sigaction = [](int received, siginfo_t*, void* context) {
      handlers[received](*static_cast<ucontext_t*>(context));
    };
    sigaction(number, &action, &before_);
  }
  ~HandledSignal() { sigaction(number_, &before_, nullptr); }

 private:
  static inline std::array<std::function<void(ucontext_t&)>, NSIG> handlers;
  const int number_;
  struct sigaction before_{};
};

Address pc_of(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }

TEST(NativeStack, WalksOutOfASignalHandlerOnEitherStack) {
  void* const signal_stack = add_signal_stack();
  for (const int flags : {0, SA_ONSTACK}) {
    Address interrupted = 0;
    Walks walks;
    const auto look = [&](ucontext_t& context) {
      interrupted = pc_of(context);
      ucontext_t own;
      getcontext(&own);
      walks.add(own);
      walks.add(own, true);
    };
    const HandledSignal handled(SIGUSR1, look, flags);
    call_inside({realigned_frame, plain_frame, frame_that_raises_sigusr1}, [] {});
    const Frames frames = walks.all().at(0);
    const Frames without_handler = walks.all().at(1);
    expect_calls(without_handler, calls_of(chain));
    EXPECT_EQ(without_handler, from(interrupted, frames));
    EXPECT_GT(frames.size(), without_handler.size());
  }
  remove_signal_stack(signal_stack);
}

// A handler that raises the signal again, as faulthandler's does, is walked from its own frame.
TEST(NativeStack, FindsWhoCalledThroughABadPointer) {
  for (const Address pointer : {0, 0x1234}) {
    Walks walks;
    const HandledSignal handled(SIGSEGV, [&](ucontext_t& context) {
      walks.add(context);
      ucontext_t own;
      getcontext(&own);
      walks.add(own, true);
      context.uc_mcontext.gregs[REG_RIP] = reinterpret_cast<greg_t>(+[] {});
    });
    call_inside({alloca_frame, plain_frame, reinterpret_cast<void (*)(CallChain&)>(pointer)},
                [] {});
    const Frames at_fault = walks.all().at(0);
    const Frames from_handler = walks.all().at(1);
    ASSERT_GT(at_fault.size(), 2U);
    EXPECT_EQ(at_fault[0], pointer);
    EXPECT_EQ(at_fault[2], calls_of(chain).front());
    expect_calls(at_fault, calls_of(chain));
    EXPECT_EQ(from_handler, at_fault);
  }
}

// Prologues and epilogues are where a table's rules change.
TEST(NativeStack, WalksFromEveryInstruction) {
  constexpr greg_t kTrapAfterEachInstruction = 0x100;
  constexpr unsigned char kBreakpoint = 0xCC;
  const Address own_frame = address_of(__builtin_frame_address(0));  // keeps each walk short
  std::optional<Walks> walks;
  const HandledSignal handled(SIGTRAP, [&](ucontext_t& context) {
    walks->add(context, false, own_frame);
    greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
    const bool is_last = *reinterpret_cast<unsigned char*>(pc_of(context)) == kBreakpoint;
    flags = is_last ? flags & ~kTrapAfterEachInstruction : flags | kTrapAfterEachInstruction;
    if (is_last) ++context.uc_mcontext.gregs[REG_RIP];
  });
  for (const auto function : kEveryKind) {
    walks.emplace();
    call_inside({frame_between_breakpoints, function, empty_frame}, [] {});
    EXPECT_GT(walks->all().size(), 15U);
    for (const Frames& frames : walks->all()) expect_calls(frames, {calls_of(chain).back()});
  }
}

#endif

}  // namespace
}  // namespace hybridlog::core
