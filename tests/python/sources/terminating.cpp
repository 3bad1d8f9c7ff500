// Ways into std::terminate(), and ways to abort that only look like one.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

namespace shards {

struct Missing : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Hanging : std::exception {
  const char* what() const noexcept override {
    while (true) pause();
  }
};

struct Crashing : std::exception {
  const char* what() const noexcept override { return *nowhere; }
  const char** volatile nowhere = nullptr;
};

}  // namespace shards

namespace {

__attribute__((noinline)) void read_shard() { throw shards::Missing("no shard \"7\"\nin /dätä"); }

__attribute__((noinline)) void read_with_cleanup() {
  const std::string name(100, 'x');
  read_shard();
}

}  // namespace

extern "C" {

void uncaught() { read_shard(); }
void on_thread() { std::thread(read_shard).join(); }
void in_noexcept() noexcept { read_shard(); }
void in_noexcept_after_cleanup() noexcept { read_with_cleanup(); }

// As NCCL's watchdog does.
void rethrown_on_thread() {
  try {
    read_shard();
  } catch (...) {
    std::thread(std::rethrow_exception, std::current_exception()).join();
  }
}

void throw_number() { throw 7; }
void throw_long_text() { throw std::length_error(std::string(1'000'000, 'x')); }
void throw_hanging() { throw shards::Hanging(); }
void throw_crashing() { throw shards::Crashing(); }

void terminate_without_exception() { std::terminate(); }

void abort_in_catch() {
  try {
    read_shard();
  } catch (...) {
    std::abort();
  }
}

void set_own_handler() {
  std::set_terminate([] {
    std::fputs("their handler\n", stderr);
    std::abort();
  });
}

}  // extern "C"
