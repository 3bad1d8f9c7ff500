// A test runner holds a test's stderr and its log in files, and shows them when the test is over.
// A crash would take them with it, so the core shows them then.
#pragma once

namespace hybridlog::core {

// `real_stderr` is what descriptor 2 was before the runner, and `log` a file that can be read. The
// caller keeps both open until it calls this again with -1. It does not hold for forked children.
void show_held_output_at_crash(int real_stderr, int log);

// For a signal handler. Only the first call does anything, and it waits 50 ms at most.
void show_held_output();

}  // namespace hybridlog::core
