#include "core/environment/variables.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/base/text.h"

namespace hybridlog::core {

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::optional<int> to_integer(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): as every library does
  return trim(value != nullptr ? value : "");
}

void ignore_variable(std::vector<std::string>& problems, const char* name, std::string_view value,
                     std::string_view expected) {
  Buffer sentence;
  sentence.append("ignoring ");
  sentence.append(name);
  sentence.append("='");
  append_for_terminal(sentence, value);
  sentence.append("': expected ");
  sentence.append(expected);
  if (std::count(problems.begin(), problems.end(), sentence.view()) == 0) {
    problems.emplace_back(sentence.view());
  }
}

}  // namespace hybridlog::core
