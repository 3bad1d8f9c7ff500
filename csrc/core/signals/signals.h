// Writes out what is pending when a signal is about to end the process.
#pragma once

namespace hybridlog::core {

// None of these does anything under HYBRIDLOG_SIGNALS=0.

// SIGSEGV, SIGBUS, SIGFPE, SIGILL and SIGABRT. Only the first call does anything.
void catch_crashes();
// From now on SIGTERM is caught along with them. Whether a native handler ends the process is a
// guess, so we go before one only in a worker, or if the program has asked for our handlers.
void also_catch_termination(bool before_native_handler);
// So are the others that end a program which does not handle them: SIGHUP, SIGQUIT, SIGUSR1,
// SIGUSR2 and SIGXCPU. Only where they have no handler, or one written in Python.
void also_catch_other_endings();
// Like catch_signals_again(), but leaves a native handler of SIGTERM in front. The watcher calls
// it.
void keep_signal_handlers_in_front();
// Installs our handlers again where another library has replaced them.
void catch_signals_again();
// Notes that the handlers installed now end the process without returning.
void note_fatal_handlers();

}  // namespace hybridlog::core
