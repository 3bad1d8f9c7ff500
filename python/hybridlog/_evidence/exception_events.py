"""Writes an exception's event: at once, or when it is known how much of its text may be kept."""

import logging
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from hybridlog import _native
from hybridlog._bridge import mirror
from hybridlog._evidence import events, watching
from hybridlog._evidence.events import Quota
from hybridlog._evidence.exception_text import Chain, Description, describe
from hybridlog._evidence.shown_output import ShownOutput, bare_lines

# In characters: of an exception's text, and of its traceback. Evidence must fit into its quota
# even where each takes several bytes.
_LIMITS = (100_000, 100_000)
_LIMITS_OF_EVIDENCE = (2_000, 30_000)


class Occasion(NamedTuple):
    lead: str  # of the message
    keys: dict[str, object]
    quota: Quota | None  # None for an event that is always written, to both files


UNCAUGHT = Occasion("uncaught", {"event": "exception"}, None)
PRINTED = Occasion("caught", {"event": "caught", "how": "printed"}, Quota.INCIDENT)
EXIT = Occasion("exit for", {"event": "caught", "how": "exit"}, Quota.ENDING)
THREAD_END = Occasion("a thread ended of", {"event": "thread_exception"}, Quota.INCIDENT)

# The last that was written whole, to know it again without keeping it alive.
_last_written: tuple[str, str] | None = None
_waiting: list["WaitingEvent"] = []


def _shortened(text: str, limit: int) -> str:
    text = text.encode(errors="backslashreplace").decode()
    half = limit // 2
    return text if len(text) <= 2 * half else f"{text[:half]} [...] {text[-half:]}"


def _parts(occasion: Occasion, error: Description) -> tuple[int, str, str, dict[str, object]]:
    """The level, the message, the traceback and the keys. All text of an exception passes here."""
    is_evidence = occasion.quota is not None
    text_limit, trace_limit = _LIMITS_OF_EVIDENCE if is_evidence else _LIMITS
    text, trace = _shortened(error.text, text_limit), _shortened(error.traceback, trace_limit)
    return (
        logging.ERROR if is_evidence else logging.CRITICAL,
        f"{occasion.lead} {error.type}{text and ': '}{text}",
        trace,
        {**occasion.keys, "type": error.type, "text": text},
    )


def _write(occasion: Occasion, error: Description, thread: str, **more: object) -> None:
    level, message, trace, keys = _parts(occasion, error)
    if occasion.quota is None:
        events.write(level, message, trace, **keys, **more)
    else:
        events.write_evidence(occasion.quota, level, message, trace, thread, **keys, **more)


def _write_collectives(occasion: Occasion, error: BaseException) -> None:
    if occasion is not THREAD_END:
        quota = occasion.quota or Quota.ENDING
        watching.write_collectives(quota, error, in_detail=quota is Quota.ENDING)


def write(occasion: Occasion, error: BaseException) -> None:
    """For an exception that Python prints as it is, or that the process ends of."""
    global _last_written
    whole = describe(error)
    _last_written = whole[:2]
    _write(occasion, whole, threading.current_thread().name)
    _write_collectives(occasion, error)


def is_written(error: BaseException) -> bool:
    """Whether its text is in the file already, and so is that of its chain."""
    return describe(error)[:2] == _last_written


class WaitingEvent:
    """Until `finish()` it is in the status file, in case the process hangs or is killed."""

    def __init__(self, occasion: Occasion, error: BaseException) -> None:
        self.occasion = occasion
        self._whole, self._chain = describe(error), Chain(error)
        self._thread = threading.current_thread()
        self._began = time.monotonic()
        self._output: ShownOutput | None = None
        self._not_yet_shown: list[str] = []

    def wait_for_exit(self, error: BaseException) -> None:
        """The status file has its text, which so stays if the process ends on its way out."""
        self._wait(self._whole)
        _write_collectives(self.occasion, error)  # while the process group is still there

    def wait_for_output(self, error: BaseException, path: str) -> None:
        """Its text is kept as far as the program now prints it, or logs it to the file `path`."""
        self._not_yet_shown = list(dict.fromkeys(bare_lines(self._whole.traceback)))
        self._output = ShownOutput(path, self._finish_if_shown)
        self._wait(self._chain.describe(self._is_shown))
        _write_collectives(self.occasion, error)

    def finish(self, *, is_whole: bool = False) -> None:
        global _last_written
        try:
            _waiting.remove(self)
        except ValueError:
            return
        with suppress(Exception):
            if self._output is not None:
                if self._not_yet_shown:
                    self._output.catch_up()
                self._output.close()
                is_whole = all(map(self._output.has, self._not_yet_shown))
            if is_whole:
                _last_written = self._whole[:2]
            error = self._whole if is_whole else self._chain.describe(self._is_shown)
            delay = round(time.monotonic() - self._began, 6)
            _write(self.occasion, error, self._thread.name, delay=delay)
        _update_status()

    def _wait(self, error: Description) -> None:
        self._status = _parts(self.occasion, error)
        _waiting.append(self)
        _update_status()

    def _is_shown(self, text: str) -> bool:
        return self._output is not None and all(map(self._output.has, bare_lines(text)))

    def _finish_if_shown(self) -> None:
        """A hook may go on to wait, or to end the process in native code."""
        while (
            self._not_yet_shown
            and self._output is not None
            and self._output.has(self._not_yet_shown[-1])
        ):
            self._not_yet_shown.pop()
        if not self._not_yet_shown:
            self.finish()


def withhold_texts_if_masked() -> None:
    """Of the exceptions in stacks, which no filter sees. A hook that masks may raise a signal."""
    has_hook = any(one._output is not None for one in tuple(_waiting))
    _native.withhold_exception_texts(has_hook or mirror.has_met_mask)


def _update_status() -> None:
    waiting = tuple(_waiting)
    withhold_texts_if_masked()
    if waiting:
        level, message, trace, keys = waiting[-1]._status
        _native.show_exception(
            level, message, events.as_json(keys), trace, waiting[-1]._thread.name
        )
    else:
        _native.withdraw_exception()
    if waiting != tuple(_waiting):  # another thread's update may have been overwritten
        _update_status()


def abandon_waiting() -> None:
    """In a forked child."""
    while _waiting:
        if (output := _waiting.pop()._output) is not None:
            output.close()
    withhold_texts_if_masked()


def finish_waiting(*, is_exiting: bool = False) -> None:
    """This thread's events. `is_exiting`: its SystemExit ends the process."""
    for one in tuple(_waiting):
        if one._thread is threading.current_thread():
            one.finish(is_whole=is_exiting and one.occasion is EXIT)


def finish_all() -> None:
    for one in tuple(_waiting):
        one.finish()
