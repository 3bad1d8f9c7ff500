// One call for each kind of argument and each macro, in the order that test_arguments.py expects.
#define HYBRIDLOG_LOGGER "probe"
#include <ostream>

namespace library {
enum Colour { kGreen };
}
// Outside the enum's namespace, so only a declaration before ours can be found.
inline std::ostream& operator<<(std::ostream& out, library::Colour /*colour*/) {
  return out << "green";
}

#include <hybridlog/c_api.h>
#include <hybridlog/hybridlog.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <list>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

enum Plain { kZero, kOne };
enum class Small : char { A = 65 };
enum class Named { Red };
std::ostream& operator<<(std::ostream& out, Named /*colour*/) { return out << "red"; }

struct Point {
  int x;
  int y;
};
std::ostream& operator<<(std::ostream& out, const Point& point) {
  return out << '(' << point.x << ", " << point.y << ')';
}

struct Throwing {};
std::ostream& operator<<(std::ostream& /*out*/, const Throwing& /*value*/) {
  throw std::runtime_error("no text");
}

struct Chatty {};
std::ostream& operator<<(std::ostream& out, const Chatty& /*value*/) {
  LOG_INFO("inner");
  return out << "chatty";
}

struct Sizes : std::vector<int> {
  using std::vector<int>::vector;
};
[[maybe_unused]] std::ostream& operator<<(std::ostream& out, const Sizes& /*sizes*/) {
  return out << "streamed";
}

// Iterable, like a Python object, but no container.
struct Handle {
  static const int* begin() { throw std::logic_error("iterated"); }
  static const int* end() { return nullptr; }
};
std::ostream& operator<<(std::ostream& out, const Handle& /*handle*/) { return out << "handle"; }

template <class T>
struct Kernel {
  void launch() {
    const auto outer = [](auto) { [] { LOG_INFO("nested"); }(); };
    outer(1);
  }
};

}  // namespace

extern "C" {

void scalars() {
  int local = 0;
  LOG_INFO("{} {} {} {} {}", true, 'c', U'é', static_cast<unsigned char>(7), -3L);
  LOG_INFO("{} {} {:.4f} {}", 0.1F, 1e21, 0.123456, 2.5L);
  LOG_INFO("{:+} {:5} {:5?}", 1U, HUGE_VAL, 'a');
  LOG_INFO("{} {}", nullptr, reinterpret_cast<int*>(0xAB));
  LOG_INFO("{} {:#x} {}", kOne, Small::A, Named::Red);
  LOG_INFO("{}", ++local);
  LOG_INFO("{{{}}} 100%s", local);
}

void strings() {
  const char* null = nullptr;
  const std::array<char, 3> full{'a', 'b', 'c'};
  char unterminated[3] = {'a', 'b', 'c'};
  LOG_INFO("{} {} {}", "{x}", "%s", "100%");
  LOG_INFO("{}", "\xFF");
  LOG_INFO("{}", std::string("a\0b", 3));
  LOG_INFO("{}", null);
  auto freed = std::make_unique<std::string>(100, 'x');
  LOG_INFO("{}", freed->c_str());
  freed->assign(100, 'y');
  freed.reset();
  LOG_INFO("{} {}", unterminated, std::string_view(full.data(), 2));
}

void ranges_and_objects() {
  const int pair[2] = {2, 3};
  LOG_INFO("{} {} {}", pair, std::vector<bool>{true}, std::vector<double>{});
  LOG_INFO("{} {::.1f}", std::list<std::string>{"a", "b\n"}, std::vector<float>{1, 2});
  LOG_INFO("{} {}", std::vector<std::vector<int>>{{1}, {2, 3}}, Sizes{4, 5});
  LOG_INFO("{:>8} {}", Point{1, 2}, std::filesystem::path("a/b"));
  LOG_INFO("{} {}", Handle{}, library::kGreen);
  LOG_INFO("{} and {}", Throwing{}, 1);
  LOG_INFO("outer {}", Chatty{});
}

void misfits() {
  LOG_INFO("loss {:d} at {}", 0.5, 3);
  LOG_INFO("{:{}}", 1, 2000000000);
  LOG_INFO("{:.99999999999f}", 1.0);
}

void long_text(int size) { LOG_INFO("{}", std::string(static_cast<std::size_t>(size), 'x')); }
void long_range() { LOG_INFO("{}", std::vector<int>(2000000, 7)); }

void odd_fields() {
  LOG_INFO("fields", hybridlog::field("sizes", std::vector<int>{2, 3}),
           hybridlog::field("point", Point{1, 2}), hybridlog::field("big", ~0ULL),
           hybridlog::field("half", 0.5F), hybridlog::field("rank", 9),
           hybridlog::field("message", "mine"));
}

void limited(int calls) {
  for (int i = 1; i <= calls; ++i) {
    HYBRIDLOG_ONCE(INFO, "once {}", i);
    HYBRIDLOG_EVERY_N(INFO, 100, "every {}", i);
    HYBRIDLOG_EVERY_SECONDS(INFO, 3600.0, "hourly {}", i);
  }
}

void other_ways() {
  HYBRIDLOG_STREAM(INFO) << "tile " << 3 << " {}";
  HYBRIDLOG_PRINTF(WARNING, "tile %d %s", 4, "{}");
  HYBRIDLOG_PRINTF(INFO, "%0600d", 5);
  if (errno >= 0) HYBRIDLOG_STREAM(DEBUG) << Chatty{};
  hybridlog_log("probe", 25, "file.c", 7, "from_c", "text and more", 4);
  hybridlog_log("probe", 10, nullptr, 0, nullptr, "off", 3);
}

void in_lambdas() {
  [] { LOG_INFO("plain"); }();
  Kernel<std::vector<int>>().launch();
}

int errno_after_first_record() {
  errno = ENOENT;
  HYBRIDLOG_TO(hybridlog::get_logger("probe.errno"), INFO, "first");
  return errno;
}
}
