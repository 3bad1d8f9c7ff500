// Runs users' operator<< into a string, without the weight of <sstream>.
#ifndef HYBRIDLOG_DETAIL_TEXT_STREAM_H_
#define HYBRIDLOG_DETAIL_TEXT_STREAM_H_

#include <hybridlog/detail/abi.h>

#include <exception>
#include <ostream>
#include <string>
#include <utility>

namespace hybridlog::detail {
namespace {

class TextBuffer : public std::streambuf {
 public:
  std::string& text() noexcept { return text_; }

 private:
  std::streamsize xsputn(const char* data, std::streamsize size) override {
    if (text_.size() <= abi::kMessageLimit) text_.append(data, static_cast<std::size_t>(size));
    return size;
  }
  int overflow(int c) override {
    const char byte = static_cast<char>(c);
    if (c != traits_type::eof()) xsputn(&byte, 1);
    return 0;
  }

  std::string text_;
};

// What `write(stream)` writes.
template <class Write>
std::string text_of(const Write& write) {
  TextBuffer buffer;
  std::ostream stream(&buffer);
  write(stream);
  return std::move(buffer.text());
}

// std::to_string() would bring a GNU unique symbol, and with that dlclose() does nothing.
template <class Integer>
std::string digits_of(Integer not_negative) {
  const auto last = static_cast<char>('0' + (not_negative % 10));
  return (not_negative < 10 ? std::string() : digits_of(not_negative / 10)) + last;
}

// The result of `attempt()`, or of `recover(text)` if that throws.
template <class Attempt, class Recover>
auto or_exception_text(const Attempt& attempt, [[maybe_unused]] const Recover& recover) {
#if defined(__cpp_exceptions)
  try {
    return attempt();
  } catch (const std::bad_alloc&) {
    return recover(std::string("<out of memory>"));  // short enough to need no allocation
  } catch (const std::exception& error) {
    return recover(std::string("<exception: ").append(error.what()).append(">"));
  } catch (...) {
    // A thread's cancellation unwinds as a foreign exception, and must go on.
    if (!std::current_exception()) throw;
    return recover(std::string("<exception>"));
  }
#else
  return attempt();
#endif
}

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_TEXT_STREAM_H_
