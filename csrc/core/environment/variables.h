// Reads environment variables, and keeps a sentence for each value that makes no sense.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hybridlog::core {

std::string_view trim(std::string_view text);
std::optional<int> to_integer(std::string_view text);

// An empty variable counts as unset.
std::string_view variable(const char* name);

// Adds the sentence, unless it is there.
void ignore_variable(std::vector<std::string>& problems, const char* name, std::string_view value,
                     std::string_view expected);

}  // namespace hybridlog::core
