// Reads back what NativeStack writes.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "core/stacks/native_stack.h"

namespace hybridlog::core {

using Frames = std::vector<Address>;

// The address in memory of each frame's instruction.
inline Frames parse_frames(std::string_view json, const Libraries& libraries) {
  std::string text(json);
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  std::istringstream words(text);
  Frames frames;
  std::string library;
  for (Address address = 0; words >> library >> address;)
    frames.push_back(address + (library == "null" ? 0 : libraries[std::stoul(library)].bias));
  return frames;
}

inline Frames walk(const NativeStack& stack, Libraries& libraries, Address end = 0) {
  Buffer json;
  stack.append_json(json, libraries, end);
  return parse_frames(json.view(), libraries);
}

}  // namespace hybridlog::core
