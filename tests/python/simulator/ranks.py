"""A rank's process, whatever its backend: what its main thread does, and how it ends."""

from collections import defaultdict

from . import stacks
from .clock import Thread, forever
from .network import Work
from .programs import Op
from .recorder import Recorder

METRICS_SECONDS = 50
_EXITING = Op("exiting")


class Rank:
    def __init__(self, cluster, index, program):
        self.cluster, self.job, self.clock = cluster, cluster.job, cluster.clock
        self.random = cluster.random
        self.index, self.host = index, self.job.host(index)
        self.groups = list(dict.fromkeys(self.job.groups[index].values()))

        self.op, self.native = program[0], stacks.INTERPRETING  # where the main thread is
        self.threads = {}  # the others' Python and native frames, by name
        self.holds_gil = self.is_frozen = False
        self.status = None  # once it has ended: a number, or a signal's name
        self.collectives, self.sends = defaultdict(list), defaultdict(list)  # Works, by group
        self.unawaited = []

        self.recorder = Recorder(self)
        self.main = Thread(self.clock, self._run(program))
        if self.job.has_metrics_thread:
            self.threads["metrics"] = (stacks.METRICS, stacks.IN_SYSTEM_CALL)
            self.later(self.random.uniform(1, METRICS_SECONDS), self._log_metrics)

    @property
    def is_running(self):
        return self.status is None and not self.is_frozen

    @property
    def runs_python(self):
        """Whether a thread other than the main one can."""
        return not self.holds_gil and self.op is not _EXITING

    def later(self, seconds, action, *arguments):
        """For what a thread of this process will do, if the process then still runs."""
        self.clock.after(seconds, self._if_running, action, arguments)

    def _if_running(self, action, arguments):
        if self.is_running:
            action(*arguments)

    def _run(self, program):
        yield self.random.uniform(1, 2)
        for self.op in program:
            self.native = stacks.INTERPRETING
            self.cluster.moved_at = self.clock.now
            yield from getattr(self, self.op.kind)(self.op) or ()
        yield from self.leave(0)

    def _log_metrics(self):
        if self.runs_python:
            self.recorder.log("memory is at 61%", stacks.METRICS[0], thread="metrics")
            self.later(METRICS_SECONDS, self._log_metrics)

    def jittered(self, seconds):
        return seconds * (0.97 + 0.06 * self.random.random())

    def enter(self, op):
        """Collectives and sends are numbered apart, in each group."""
        works = (self.sends if op.peers else self.collectives)[op.group]
        works.append(Work(self, op, len(works) + 1))
        return works[-1]

    # The operations of a program. A backend adds compute, item, call, start, wait and befall.

    def step(self, op):
        if self.job.sets_context:
            self.recorder.set_step(op.value)

    def log(self, op):
        self.recorder.log(op.value, op.frames[0])

    def sleep(self, op):
        self.native = stacks.IN_SYSTEM_CALL
        yield self.jittered(op.value)

    def hang(self, op):
        self.native = op.value
        return forever()

    def hang_with_gil(self, op):
        self.native, self.holds_gil = stacks.IN_EXTENSION, True
        return forever()

    def hang_on_thread(self, op):
        self.threads["uploader"] = (stacks.UPLOADING, stacks.IN_SYSTEM_CALL)
        self.native = stacks.IN_SYSTEM_CALL
        return forever()

    def exception(self, op):
        return self.fail(*op.value)

    def crash(self, op):
        self.native = stacks.IN_EXTENSION
        self.die_of("SIGSEGV", sender=0)
        return forever()

    def early_exit(self, op):
        return self.leave(op.value)

    # The ways to end.

    def fail(self, kind, text):
        self.recorder.exception(kind, text)
        return self.leave(1)

    def leave(self, status):
        """Python takes a while to shut down, and destroys the groups on the way."""
        self.op, self.native = _EXITING, stacks.INTERPRETING
        self.threads.pop("metrics", None)
        self.recorder.exit_status = status
        seconds = self.random.uniform(0.2, 2)
        yield seconds / 3
        self.disconnect()
        yield seconds * 2 / 3
        self.recorder.end(status)
        self.end(status)
        yield from forever()

    def die_of(self, signal, sender, thread=None, **error):
        if self.is_running:
            self.recorder.signal(signal, sender, thread, **error)
            self.freeze()
            dumps_core = signal != "SIGTERM" and self.random.random() < 0.3
            self.clock.after(self.random.uniform(0.02, 8 if dumps_core else 0.2), self.end, signal)

    def abort(self, thread, library, **error):
        self.threads[thread] = ((), stacks.aborting(library))
        self.die_of("SIGABRT", self.recorder.pid, thread, **error)

    def freeze(self):
        if self.is_running:
            self.recorder.stop()
        self.is_frozen = self.main.is_stopped = True

    def end(self, status, *, is_noticed=True):
        """A host that is lost closes no connection."""
        if self.status is None:
            self.freeze()
            self.status = status
            if is_noticed:
                self.disconnect()
            self.cluster.on_end(self)
