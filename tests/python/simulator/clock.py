"""Simulated time, and threads that pass it."""

import heapq
import itertools


class Clock:
    def __init__(self):
        self.now = 0.0
        self.is_stopped = False
        self._due = []
        self._order = itertools.count()

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action, arguments))

    def run(self):
        while self._due and not self.is_stopped:
            self.now, _, action, arguments = heapq.heappop(self._due)
            action(*arguments)


class Thread:
    """Runs a generator, which yields seconds to sleep, or None to sleep until `wake()`."""

    def __init__(self, clock, steps):
        self.clock, self.steps = clock, steps
        self.is_stopped = self.is_blocked = False
        clock.after(0, self._resume)

    def wake(self):
        if self.is_blocked:
            self.is_blocked = False
            self.clock.after(0, self._resume)

    def _resume(self):
        if self.is_stopped:
            return
        seconds = next(self.steps, None)
        if seconds is None:
            self.is_blocked = True
        else:
            self.clock.after(seconds, self._resume)


def forever():
    while True:
        yield
