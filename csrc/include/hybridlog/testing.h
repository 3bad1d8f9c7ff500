// SPDX-License-Identifier: Apache-2.0
// For tests in C++, such as GoogleTest's, of what the code logs. It needs no Python.
//
//   const hybridlog::testing::Capture capture("myops", hybridlog::Level::Debug);
//   launch();
//   EXPECT_EQ(capture.records().at(0).text, "tile 7");
#ifndef HYBRIDLOG_TESTING_H_
#define HYBRIDLOG_TESTING_H_

#include <hybridlog/detail/captured_record.h>
#include <hybridlog/hybridlog.h>
#ifdef HYBRIDLOG_OPTIONAL
#include <hybridlog/detail/optional_capture.h>
#endif

#include <string_view>
#include <vector>

namespace hybridlog::testing {
HYBRIDLOG_DETAIL_BEGIN_MODE

// While it lives, it takes every thread's records of a logger and of those below it, from `level`
// up, whatever those loggers' own levels are. They go to each capture that wants them, and nowhere
// else.
class Capture {
 public:
#ifdef HYBRIDLOG_OPTIONAL
  HYBRIDLOG_DETAIL_INLINE explicit Capture(std::string_view logger, Level level = Level::Trace)
      : capture_(detail::core::begin_capture(logger, static_cast<int>(level))) {}
#else
  HYBRIDLOG_DETAIL_INLINE explicit Capture(std::string_view logger, Level level = Level::Trace)
      : capture_(hybridlog_begin_capture(hybridlog_logger(logger.data(), logger.size()),
                                         static_cast<int>(level))) {}
#endif
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  HYBRIDLOG_DETAIL_INLINE ~Capture() {
    if (capture_ != nullptr) HYBRIDLOG_DETAIL_CORE(end_capture)(capture_);
  }

  // Those of all the log calls that have returned, oldest first. Any thread may ask.
  HYBRIDLOG_DETAIL_INLINE std::vector<Record> records() const {
    std::vector<Record> all;
#ifdef HYBRIDLOG_OPTIONAL
    detail::core::read_capture(capture_, all);
#else
    if (capture_ != nullptr) hybridlog_read_capture(capture_, detail::add_record, &all);
#endif
    return all;
  }

 private:
#ifdef HYBRIDLOG_OPTIONAL
  detail::OptionalCapture* capture_;
#else
  abi::Capture* capture_;
#endif
};

HYBRIDLOG_DETAIL_END_MODE
}  // namespace hybridlog::testing

#endif  // HYBRIDLOG_TESTING_H_
