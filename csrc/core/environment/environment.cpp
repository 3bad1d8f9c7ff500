#include "core/environment/environment.h"

#include <dlfcn.h>
#include <strings.h>

#include <algorithm>
#include <string_view>

#include "core/base/text.h"
#include "core/environment/variables.h"
#include "core/registry/levels.h"

namespace hybridlog::core {
namespace {

std::optional<int> to_level(std::string_view text) {
  for (const auto& [level, name] : kLevelNames) {
    if (strcasecmp(name, std::string(text).c_str()) == 0) return level;
  }
  const std::optional<int> number = to_integer(text);
  return number >= 0 ? number : std::nullopt;
}

// It ends the process without running any code of ours. Its hooks are no help: a library that is
// loaded later cannot define __asan_on_error(), and the one slot of each callback is the program's.
bool has_address_sanitizer() {
#ifdef __SANITIZE_ADDRESS__
  return false;  // it is here to test the core, which should then work as it does elsewhere
#else
  static const bool found = dlsym(RTLD_DEFAULT, "__asan_report_present") != nullptr;
  return found;
#endif
}

class Reader {
 public:
  Environment read() {
    read_buffer_cap();
    result_.handle_signals = read_switch("HYBRIDLOG_SIGNALS", true);
    result_.samples = read_switch("HYBRIDLOG_SAMPLING", true);
    result_.is_buffered = read_switch("HYBRIDLOG_BUFFERED", false);
    result_.is_synchronous = read_switch("HYBRIDLOG_SYNC", false);
    result_.writes_in_call = read_switch("HYBRIDLOG_SYNC", has_address_sanitizer());
    result_.levels = read_levels("HYBRIDLOG_LEVEL");
    result_.history = read_levels("HYBRIDLOG_HISTORY");
    result_.placement = read_placement(result_.problems);
    return result_;
  }

 private:
  void ignore(const char* name, std::string_view value, std::string_view expected) {
    ignore_variable(result_.problems, name, value, expected);
  }

  void read_buffer_cap() {
    const std::string_view text = variable("HYBRIDLOG_BUFFER_MB");
    if (text.empty()) return;
    const int megabytes = to_integer(text).value_or(0);
    if (megabytes < 1 || megabytes > 1 << 20) {
      return ignore("HYBRIDLOG_BUFFER_MB", text, "a whole number from 1 to 1048576");
    }
    result_.buffer_cap = static_cast<std::size_t>(megabytes) << 20;
  }

  bool read_switch(const char* name, bool otherwise) {
    const std::string_view text = variable(name);
    if (text == "0" || text == "1") return text == "1";
    if (!text.empty()) ignore(name, text, "0 or 1");
    return otherwise;
  }

  Levels read_levels(const char* name) {
    std::vector<std::string> rejected;
    Levels levels = parse_levels(variable(name), rejected);
    for (const std::string& item : rejected) ignore(name, item, kLevelSyntax);
    return levels;
  }

  Environment result_;
};

}  // namespace

Levels parse_levels(std::string_view text, std::vector<std::string>& rejected) {
  Levels levels;
  while (!text.empty()) {
    const std::string_view item = trim(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(text.find(','), text.size() - 1) + 1);
    if (item.empty()) continue;
    const std::size_t equals = item.rfind('=');
    const std::string_view logger = equals == std::string_view::npos ? "" : item.substr(0, equals);
    if (const std::optional<int> level = to_level(trim(item.substr(equals + 1)))) {
      levels.emplace_back(to_utf8(trim(logger)), *level);
    } else {
      rejected.emplace_back(item);
    }
  }
  return levels;
}

Environment read_environment() { return Reader().read(); }

}  // namespace hybridlog::core
