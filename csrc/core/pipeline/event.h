#pragma once

#include <string_view>

namespace hybridlog::core {

// One of the events of docs/run-files.md.
struct Event {
  int level;
  std::string_view message;
  std::string_view json;
  std::string_view exception{};
  std::string_view thread_name = "hybridlog";

  std::string_view name() const {
    const std::string_view rest = json.substr(std::string_view(R"({"event":")").size());
    return rest.substr(0, rest.find('"'));
  }
};

}  // namespace hybridlog::core
