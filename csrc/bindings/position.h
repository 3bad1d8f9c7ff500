// Where a thread is in its Python code, and in which `contextvars` context.
#pragma once

#include <cstdint>

namespace hybridlog::bindings {

// The addresses are only ever compared.
struct Position {
  const void* frame = nullptr;
  const void* code = nullptr;
  int offset = 0;  // of the instruction, in bytes
  std::uint64_t context_switches = 0;
  const void* variables = nullptr;  // of the context; they are replaced whenever one is set

  bool is_in_context_of(const Position& other) const {
    return context_switches == other.context_switches && variables == other.variables;
  }
  bool is_at_instruction_of(const Position& other) const {
    return frame == other.frame && code == other.code && offset == other.offset;
  }
};

// The calling thread's. It needs no GIL, and allocates nothing.
Position present_position();

}  // namespace hybridlog::bindings
