// Logs a value of any kind under a format that test_without_core.py makes up.
#ifndef HYBRIDLOG_OPTIONAL
#define HYBRIDLOG_OPTIONAL
#endif
#define HYBRIDLOG_LOGGER "myops.kernels"
#include <hybridlog/c_api.h>
#include <hybridlog/hybridlog.h>

#include <chrono>
#include <complex>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace {

namespace detail = hybridlog::detail;

// Stands for what <hybridlog/fmt.h> and <hybridlog/torch.h> write, without their libraries.
struct Composite {
  detail::Shape shape;
  std::string text;
  std::vector<double> numbers;
};

}  // namespace

template <>
struct hybridlog::detail::Adapter<Composite> {
  static void write(Encoder& out, const Composite& value) {
    if (value.shape != Shape::Joined) return out.add_composite(value.shape, value.text);
    out.add_composite(value.shape, value.text, value.numbers);
  }
};

extern "C" {

// The format's arguments are the value, and `size` twice.
void log_case(const char* format, std::size_t length, const char* kind_name, long long whole,
              double real, const char* text, int size) {
  const std::string_view kind = kind_name;
  const auto log = [&](std::string_view name, const auto& value) {
    if (name != kind) return;
    detail::Site site{detail::kUnregistered, 0};
    detail::register_site(site, {}, 40, HYBRIDLOG_LOGGER, "file", 1, "function", format, length);
    detail::log<3>(site, "", value, size, size);
    delete site.early;
  };
  const std::vector<double> numbers{real, 0.5};
  log("bool", whole % 2 == 0);
  log("char", static_cast<char>(whole));
  log("wide", static_cast<char32_t>(static_cast<unsigned long long>(whole) % 0xD800));
  log("int", whole);
  log("unsigned", static_cast<unsigned long long>(whole));
  log("int128", detail::Int128{whole} * whole * (size < 5 ? 1 : -1));
  log("uint128", static_cast<detail::UInt128>(whole));
  log("pointer", reinterpret_cast<const void*>(whole));
  log("float", static_cast<float>(real));
  log("double", real);
  log("long double", static_cast<long double>(real) / 3);
  log("text", text);
  log("complex", std::complex<double>(size < 3 ? 0 : 0.25, real));
  log("seconds", std::chrono::duration<double>(real));
  log("ticks", std::chrono::microseconds(whole));
  log("none", std::optional<int>());
  log("numbers", numbers);
  log("texts", std::vector<std::string>{text, "b"});
  log("map", std::map<std::string, std::vector<long long>>{{text, {whole, 1}}, {"z", {}}});
  log("tuple", std::tuple(whole, 'c', true));
  log("variant", std::variant<bool, double>(real));
  log("symbol", Composite{detail::Shape::Symbol, text, {}});
  log("verbatim", Composite{detail::Shape::Verbatim, text, {}});
  log("joined", Composite{detail::Shape::Joined, text, numbers});
}

void log_examples() {
  using hybridlog::field;
  LOG_ERROR("0x{:08x} {:.4} {:+.2f} {:>5}", 255, "sk-12345678", 0.125, 7);
  LOG_ERROR("loss {:d} at {}", 0.5, 3, field("step", 1));
  LOG_ERROR("saved {}", field("bytes", 4096), 2, field("loss", 0.25), field("ok", true),
            field("mode", "fast"), field("path", "a \"b\""), field("id", "7"), field("none", ""),
            field("sizes", std::vector<int>{2, 3}));
}

void log_each_level(const char* name) {
  LOG_DEBUG("site 10");
  LOG_INFO("site 20");
  LOG_WARNING("site 30");
  HYBRIDLOG_STREAM(DEBUG) << "streamed";
  HYBRIDLOG_PRINTF(INFO, "printed");
  const hybridlog::Logger logger = hybridlog::get_logger(name);
  HYBRIDLOG_TO(logger, DEBUG, "to 10");
  HYBRIDLOG_TO(logger, WARNING, "to 30");
  logger.log(hybridlog::Level::Info, "text 20");
  hybridlog_log(name, 20, nullptr, 0, nullptr, "c 20", 4);
}

void log_rank() {
  for (int rank = 0; rank < 16; ++rank) HYBRIDLOG_ON_RANK(ERROR, rank, "rank {}", rank);
}
}
