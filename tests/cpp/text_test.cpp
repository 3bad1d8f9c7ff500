// The quick ways to make text, against the C library's and the general ones.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <string>

#include "core/base/text.h"
#include "core/format/encode.h"
#include "core/format/numbers.h"
#include "core/history/format.h"
#include "core/layout/message.h"

namespace hybridlog::core {
namespace {

template <class T>
std::string encoded(Tag tag, T value) {
  std::string bytes;
  encode_scalar(bytes, tag, value);
  return bytes;
}

std::string encoded(std::string_view text, Tag tag = Tag::String) {
  std::string bytes;
  encode_bytes(bytes, tag, text);
  return bytes;
}

TEST(Digits, IntegersOfEveryLengthAreAsTheLibraryPrintsThem) {
  std::mt19937_64 random(1);
  Buffer out;
  const auto text_of = [&](auto number) {
    out.clear();
    append_decimal(out, number);
    return out.view();
  };
  for (std::uint64_t power = 1; power < UINT64_MAX / 10; power *= 10) {
    for (const auto near : {power - 1, power}) ASSERT_EQ(text_of(near), std::to_string(near));
  }
  for (int i = 0; i < 50'000; ++i) {
    const std::int64_t number = static_cast<std::int64_t>(random()) >> (i % 64);
    ASSERT_EQ(text_of(number), std::to_string(number));
  }
  EXPECT_EQ(text_of(INT64_MIN), "-9223372036854775808");
  EXPECT_EQ(text_of(UINT64_MAX), "18446744073709551615");
}

TEST(Digits, FixedPointRoundsAsPrintfDoes) {
  std::mt19937_64 random(2);
  std::array<char, 64> ours{};
  std::array<char, 64> theirs{};
  for (int i = 0; i < 50'000; ++i) {
    // Few bits make ties, and the neighbours of a whole number make carries.
    const auto bits = static_cast<double>((random() >> (11 + (random() % 53))) | 1);
    double number = std::ldexp(bits, static_cast<int>(random() % 58) - 30 - std::ilogb(bits));
    if (i % 5 == 0) number = std::nextafter(std::ceil(number), i % 2 == 0 ? 0 : 1e9);
    if (i % 3 == 0) number = -number;
    const int precision = 1 + (i % 8);
    char* end = put_small_fixed(ours.data(), number, precision);
    ASSERT_NE(end, nullptr) << number;
    std::snprintf(theirs.data(), theirs.size(), "%.*f", precision, number);
    ASSERT_EQ(std::string(ours.data(), end), theirs.data());
  }
}

TEST(Message, OneSiteMayHaveSimpleValuesAndOthersByTurns) {
  MessageRenderer renderer;
  const std::string step = encoded(Tag::Int, std::int64_t{-7});
  const auto render = [&](const std::string& values) {
    const std::string text(renderer.render("é {} {:.2f}, {}!", values));
    return text + (renderer.was_simple() ? " simple" : "");
  };
  const std::string loss = encoded(Tag::Double, 0.125);
  EXPECT_EQ(render(step + loss + encoded("ü")), "é -7 0.12, ü! simple");
  EXPECT_EQ(render(step + loss + encoded("\xFF")), "é -7 0.12, \\xff!");
  EXPECT_EQ(render(step + encoded(Tag::Double, -HUGE_VAL) + step), "é -7 -inf, -7!");
  EXPECT_EQ(render(step + loss + step + encoded("key", Tag::Key) + step), "é -7 0.12, -7!");
  EXPECT_EQ(render(encoded(Tag::UInt, UINT64_MAX) + encoded(Tag::Float, -9.999F) + encoded("")),
            "é 18446744073709551615 -10.00, ! simple");
  EXPECT_EQ(render(step), "é {} {:.2f}, {}! [format error: an argument is missing; values: -7]");
}

TEST(Escapes, EachByteIsTreatedAlikeWhereverItStands) {
  Buffer out;
  const auto in_json = [&](std::string_view text) {
    out.clear();
    append_json_escaped(out, text);
    return std::string(out.view());
  };
  const auto on_terminal = [&](std::string_view text) {
    out.clear();
    append_for_terminal(out, text);
    return std::string(out.view());
  };
  for (int code = 0; code < 256; ++code) {
    const std::string byte(1, static_cast<char>(code));
    const bool is_printable = code >= ' ' && code < 0x7F;
    ASSERT_EQ(in_json(byte) == byte, is_printable && code != '"' && code != '\\');
    ASSERT_EQ(on_terminal(byte) == byte, is_printable || code == '\n' || code == '\t');
    for (std::size_t at = 0; at < 19; ++at) {
      const auto within = [&](const std::string& part) {
        return std::string(18, '!').insert(at, part);
      };
      ASSERT_EQ(in_json(within(byte)), within(in_json(byte)));
      ASSERT_EQ(on_terminal(within(byte)), within(on_terminal(byte)));
      ASSERT_EQ(is_utf8(within(byte)), code < 0x80);
    }
  }
}

TEST(History, ChecksumIsFletchersAtEveryLength) {
  std::mt19937 random(3);
  std::string bytes;
  for (; bytes.size() < 100; bytes += static_cast<char>(random())) {
    std::uint64_t sum = 1;
    std::uint64_t sum_of_sums = 0;
    for (std::size_t at = 0; at < bytes.size(); at += 4) {
      std::uint32_t word = 0;
      bytes.copy(reinterpret_cast<char*>(&word), 4, at);
      sum_of_sums += sum += word;
    }
    ASSERT_EQ(history::checksum_of(bytes), (sum_of_sums * 0x9E3779B97F4A7C15U) + sum);
  }
}

}  // namespace
}  // namespace hybridlog::core
