#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace hybridlog::core {

// Its high bits are the good ones.
constexpr std::uint64_t mix(std::uint64_t number) {
  constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;
  number *= kMixer;
  return (number ^ (number >> 32)) * kMixer;
}

inline std::uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

}  // namespace hybridlog::core
