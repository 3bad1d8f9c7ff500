// The functions behind hybridlog::testing::Capture. It changes no logger's own level, so captures
// may begin and end in any order, with nothing to put back.
#include <algorithm>
#include <memory>

#include "core/api/levels.h"
#include "core/api/parts.h"
#include "core/base/keep_errno.h"

// NOLINTNEXTLINE(google-build-using-namespace): C functions cannot be defined inside it
using namespace hybridlog::core;
using hybridlog::abi::Capture;
using hybridlog::abi::CapturedRecord;

Capture* hybridlog_begin_capture(const hybridlog::abi::Gate* logger, int level) noexcept {
  const KeepErrno keep;
  Tree& tree = registry().tree;
  const auto& node = *static_cast<const Node*>(logger);
  Capture* capture = nullptr;
  try {
    auto made = std::make_unique<Capture>();
    made->logger = &node == &tree.root() ? "" : node.name;
    made->level = level;
    pipeline().change([&tree, added = made.get()] { tree.test_captures.push_back(added); });
    capture = made.release();
    change_levels([&] { tree.update_gates(); });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): null says so
  }
  tell_level_watches();
  return capture;
}

void hybridlog_read_capture(Capture* capture, void (*visit)(const CapturedRecord*, void*),
                            void* data) noexcept {
  const KeepErrno keep;
  Buffer copy;  // since `visit` may log
  pipeline().as_consumer([&] {
    consumer().pass();
    copy.append(capture->records.view());
  });
  for (const char* at = copy.data(); at != copy.end();) {
    CapturedRecord record{};
    std::memcpy(&record, at, sizeof(record));
    record.file = at + sizeof(record);
    record.text = record.file + record.file_size;
    at = record.text + record.text_size;
    visit(&record, data);
  }
}

void hybridlog_end_capture(Capture* capture) noexcept {
  const KeepErrno keep;
  Tree& tree = registry().tree;
  try {
    // The gates shut first, so that what they have let through is still taken.
    change_levels([&] {
      capture->opens_gates = false;
      tree.update_gates();
    });
    pipeline().change([&tree, capture] {
      tree.test_captures.erase(
          std::find(tree.test_captures.begin(), tree.test_captures.end(), capture));
      delete capture;
    });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it stays in the list
  }
  tell_level_watches();
}
