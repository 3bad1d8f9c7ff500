// The standard library's types, and what authors give their own. Each CASE logs a call, with the
// message that it must give as a field.
#define HYBRIDLOG_LOGGER "probe"
#include <hybridlog/hybridlog.h>
#include <hybridlog/mllog.h>

#include <array>
#include <atomic>
#include <bitset>
#include <chrono>
#include <complex>
#include <functional>
#include <iomanip>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#define CASE(expected, ...) LOG_INFO(__VA_ARGS__, hybridlog::field("expected", expected))

namespace library {

struct Meters {
  double value;
};
double format_as(Meters meters) { return meters.value; }

enum class Phase { kWarmUp };
std::string format_as(Phase /*phase*/) { return std::string(40, 'w'); }

struct Tile {
  int rows;
  Meters size;
};
auto format_as(const Tile& tile) { return std::pair(tile.rows, tile.size); }

struct Dimensions : std::vector<int> {};
const char* format_as(const Dimensions& /*dimensions*/) { return "dimensions"; }

struct Throwing {};
int format_as(Throwing /*value*/) {
#ifdef __cpp_exceptions
  throw std::runtime_error("no value");
#else
  return 0;
#endif
}

struct Ratio {
  operator double() const { return 1234567.891; }
};

struct Tree : std::map<std::string, Tree> {};

struct Both {};
int format_as(Both /*value*/) { return 1; }

struct Id {};
using Ticks = std::chrono::duration<int, std::ratio<1, 7>>;

#define STREAMS_AS_OWN(...) \
  std::ostream& operator<<(std::ostream& out, const __VA_ARGS__&) { return out << "own"; }
STREAMS_AS_OWN(Both)
STREAMS_AS_OWN(std::pair<Id, int>)
STREAMS_AS_OWN(std::variant<Id, std::string>)
STREAMS_AS_OWN(std::map<int, Meters>)
STREAMS_AS_OWN(std::vector<std::optional<Meters>>)
template <class T>
STREAMS_AS_OWN(std::tuple<Id, T>)

struct Maybe : std::optional<int> {};
template <class Char>
std::basic_ostream<Char>& operator<<(std::basic_ostream<Char>& out, const Maybe& /*value*/) {
  return out << "own";
}

struct AnyStream {};
template <class Stream>
Stream& operator<<(Stream& out, const AnyStream& /*value*/) {
  return out << "any" << 1;
}

struct Deduced {};
template <class Stream>
auto& operator<<(Stream& out, const Deduced& /*value*/) {
  return out << "deduced";
}

struct Forwarded {};
template <class Stream>
Stream&& operator<<(Stream&& out, const Forwarded& /*value*/) {
  out << "forwarded" << 1;
  return std::forward<Stream>(out);
}

// A manipulator that takes the next value itself.
struct Twice {
  std::ostream* out;
  std::ostream& operator<<(int number) const { return *out << number << number; }
};
Twice operator<<(std::ostream& out, Twice /*value*/) { return {&out}; }

enum Colour { kGreen };
enum Bare { kZero };
struct Late {};
struct Base {};
struct Derived : Base {};
std::ostream& operator<<(std::ostream& out, const Base& /*value*/) { return out << "base"; }
struct Moved {};
std::ostream& operator<<(std::ostream& out, const Moved& /*value*/) { return out << "kept"; }
std::ostream& operator<<(std::ostream& out, Moved&& /*value*/) { return out << "moved"; }
struct Defaults {
  static const Bare kChosen = kZero;  // it has no address
};

}  // namespace library

namespace std::chrono {
STREAMS_AS_OWN(library::Ticks)
}

// Only the caller sees these.
namespace caller {
STREAMS_AS_OWN(library::Colour)
STREAMS_AS_OWN(library::Late)
STREAMS_AS_OWN(library::Derived)
STREAMS_AS_OWN(std::shared_ptr<int>)
STREAMS_AS_OWN(std::complex<float>)
std::ostream& operator<<(std::ostream& out, const int (&)[2]) { return out << "own"; }

void stream() {
  struct {
    unsigned bits : 3;
  } packed{5};
  HYBRIDLOG_STREAM(INFO) << "line" << std::endl;
  HYBRIDLOG_STREAM(INFO) << "two\n" << std::string("lines") << "\n";
  HYBRIDLOG_STREAM(INFO) << std::hex << std::setw(4) << 255 << ' ' << packed.bits << std::flush;
  HYBRIDLOG_STREAM(INFO) << library::kGreen << ' ' << library::kZero;
  HYBRIDLOG_STREAM(INFO) << 1 << library::Late{};
  HYBRIDLOG_STREAM(INFO) << std::complex<float>() << ' ' << std::complex<double>(1, 2);
  HYBRIDLOG_STREAM(INFO) << library::AnyStream{} << ' ' << library::Maybe{};
  HYBRIDLOG_STREAM(INFO) << library::Deduced{} << ' ' << nullptr;
  HYBRIDLOG_STREAM(INFO) << library::Moved{} << library::Defaults::kChosen << library::Derived{};
  HYBRIDLOG_STREAM(INFO) << std::shared_ptr<int>();
  const library::Forwarded forwarded;
  const int pair[] = {1, 2};
  HYBRIDLOG_STREAM(INFO) << forwarded << ' ' << pair << ' ' << library::Twice{} << 4 << 2;
}
}  // namespace caller

using namespace std::chrono_literals;
using library::Meters;
using std::pair;
using std::vector;

extern "C" {

void numbers() {
  const double loss = 12345.678;
  vector<bool> flags{true};
  CASE("1234567.891 1.23e+06", "{0} {0:.3}", std::atomic<double>{1234567.891});
  CASE("true 0xff 7", "{} {:#x} {}", std::atomic<bool>{true}, std::atomic<int>{255},
       std::atomic<unsigned char>{7});
  CASE("1.23e+04 true 1", "{0:.3} {1} {1:d}", std::ref(loss), flags[0]);
  CASE("1234567.891 1.23e+06 0101", "{0} {0:.3} {1}", library::Ratio{}, std::bitset<4>(5));
#if defined(__FLT16_MAX__) && !defined(__CUDACC__)
  __extension__ const _Float16 half = 1.5;
  CASE("1.5 1.50", "{0} {0:.2f}", half);
#endif
  CASE("(1+2i) 2i (1.0-0.5i)", "{} {} {:.1f}", std::complex<double>(1, 2),
       std::complex<float>(0, 2), std::complex<double>(1, -0.5));
  CASE("5ms 5µs 2min [1h] 3[2/3]s", "{} {} {} {} {}", 5ms, 5us, 2min, vector{1h},
       std::chrono::duration<int, std::ratio<2, 3>>(3));
  CASE("1.25s 1.2s 1.2s    5ms", "{0} {0:.1} {0:.1f} {1:>6}", 1.25s, 5ms);
}

void wide_text() {
  const wchar_t* pointer = L"é日😀";
  const wchar_t* null = nullptr;
  const char16_t unterminated[2] = {u'a', 0xD800};
  CASE("abc abc", "{} {}", std::wstring(L"abc"), L"abc");
  CASE("é日😀 é日😀 é日😀 (null)", "{} {} {} {}", pointer, u"é日😀", std::u32string_view(U"é日😀"),
       null);
  CASE("a\uFFFD   é", "{} {:>3.1}", unterminated, L"éa");
  CASE("[\"a\"] ['a']", "{} {}", vector<std::wstring>{L"a"}, vector<wchar_t>{L'a'});
}

void holders() {
  const std::optional<std::int64_t> none;
  const std::map<std::string, double> losses{{"a", 1}, {"b", 0.25}};
  CASE("3 0x3 None   None None", "{0} {0:#x} {1:#x} {1:>6.2f} {2}", std::optional<std::int64_t>(3),
       none, std::nullopt);
  CASE("a [\"a\", None]", "{} {}", std::optional<std::string>("a"),
       vector<std::optional<std::string>>{"a", {}});
  CASE("(1, true) () ('c', \"s\", 0.5)", "{} {} {}", pair(1, true), std::tuple(),
       std::tuple('c', "s", 0.5));
  CASE("1, 2 (0.2, 1.0)  (1, 2)", "{:n} {::.1f} {:>7}", pair(1, 2), pair(0.25, 1.0), pair(1, 2));
  CASE(R"({"a": 1, "b": 0.25} {"a": 1.0, "b": 0.2})", "{0} {0::.1f}", losses);
  CASE("{1, 2} {} [1, 2]", "{} {} {}", std::set{2, 1}, std::unordered_map<int, int>(),
       std::array{1, 2});
  CASE("variant(\"a\") variant(monostate)", "{} {}", std::variant<int, std::string>("a"),
       std::variant<std::monostate, int>());
  CASE(
      "{1: [(None, 5ms)]}", "{}",
      std::map<int, vector<pair<std::optional<int>, std::chrono::milliseconds>>>{{1, {{{}, 5ms}}}});
  library::Tree tree;
  tree["a"]["b"];
  CASE(R"({"a": {"b": {}}})", "{}", tree);
}

void with_format_as() {
  CASE("1.23e+04 [0.5]", "{:.3} {}", Meters{12345.678}, vector{Meters{0.5}});
  CASE(std::string(40, 'w'), "{}", library::Phase::kWarmUp);
  CASE("(2, 0.5) dimensions", "{} {}", library::Tile{2, {0.5}}, library::Dimensions{});
  CASE("<exception: no value> 1", "{} {}", library::Throwing{}, 1);
}

void with_own_operators() {
  using library::Id;
  CASE("own own own", "{} {} {}", library::Both{}, library::Maybe{}, library::Ticks{});
  CASE("own own own", "{} {} {}", pair<Id, int>(), std::variant<Id, std::string>(),
       std::tuple<Id, int>());
  CASE("own own", "{} {}", std::map<int, Meters>(), vector<std::optional<Meters>>());
  CASE("[\"own\"] any1", "{} {}", vector<pair<Id, int>>(1), library::AnyStream{});
}

void streams() { caller::stream(); }

void fields() {
  using hybridlog::field;
  LOG_INFO("", field("optional", std::optional(3)), field("none", std::optional<int>()),
           field("atomic", std::atomic<bool>{true}), field("meters", Meters{0.5}),
           field("pair", pair(1, "a")), field("time", 5ms), field("wide", L"é"));
}

void events() {
  const std::map<int, pair<bool, std::optional<double>>> nested{{1, {true, {}}}, {2, {false, 0.5}}};
  HYBRIDLOG_MLLOG_EVENT("nested", nested, hybridlog::field("set", std::set{1}),
                        hybridlog::field("variant", std::variant<int, std::string>("a")),
                        hybridlog::field("time", 5ms), hybridlog::field("size", Meters{2}));
}

void for_the_history() {
  LOG_DEBUG("{} {:.1f} {}", std::map<int, pair<long double, std::optional<int>>>{{1, {2.5L, {}}}},
            std::complex<long double>(1, 2), 5ms, hybridlog::field("set", std::set{1}));
}

void too_long() { LOG_INFO("{}", vector<std::complex<long double>>(200'000)); }
}
