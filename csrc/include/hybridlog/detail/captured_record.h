// SPDX-License-Identifier: Apache-2.0
// What hybridlog::testing::Capture gives.
#ifndef HYBRIDLOG_DETAIL_CAPTURED_RECORD_H_
#define HYBRIDLOG_DETAIL_CAPTURED_RECORD_H_

#include <hybridlog/hybridlog.h>

#include <string>
#include <vector>

namespace hybridlog {
namespace testing {

struct Record {
  Level level;
  std::string text;  // without its fields
  std::string logger;
  std::string file;
  int line;
};

}  // namespace testing

namespace detail {
namespace {

// `records` is a std::vector<testing::Record>.
inline void add_record(const abi::CapturedRecord* record, void* records) {
  static_cast<std::vector<testing::Record>*>(records)->push_back(
      {Level{record->level},
       {record->text, record->text_size},
       {record->logger, record->logger_size},
       {record->file, record->file_size},
       record->line});
}

}  // namespace
}  // namespace detail
}  // namespace hybridlog

#endif  // HYBRIDLOG_DETAIL_CAPTURED_RECORD_H_
