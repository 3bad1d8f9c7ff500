"""Draws the steps, waits and stalls of a process, and its end. Each kind has its own track."""

from datetime import datetime

from hybridlog._runs.files.records import Record
from hybridlog._runs.model.processes import Process
from hybridlog._runs.pace.process_samples import ProcessSamples
from hybridlog._runs.report.contents import Rank
from hybridlog._runs.report.describe import at, wait_words
from hybridlog._runs.stacks.collectives import waits_in
from hybridlog._runs.stacks.frames import user_frame
from hybridlog._runs.stacks.snapshots import Thread
from hybridlog._runs.trace.chrome import Row, TraceProcess, Track, microseconds
from hybridlog._runs.trace.steps import Mark, Steps
from hybridlog._runs.view.query import Selection
from hybridlog._runs.view.times import Period


class Progress:
    """Takes the records in the order of the file."""

    def __init__(
        self, shown: TraceProcess, process: Process, selection: Selection, period: Period
    ) -> None:
        self._process, self._period = process, period
        span = microseconds(period.since), microseconds(period.until)
        steps, optimizers, self._waits, self._stalls = (
            Row(shown, kind, span) for kind in ("step", "optimizer step", "wait", "stall")
        )
        self._end = Track(shown, "end")
        self._samples = ProcessSamples.of(process, shown.file.notes)
        begun: list[Mark] = []
        counted: list[Mark] = []
        for step in self._samples.steps() if self._samples else ():
            (counted if step.counts_optimizer else begun).append(
                (step.number, round(step.time * 1e6))
            )
        self._steps = Steps(steps, "step", selection, begun)
        # An optimizer's are counted as they end, and are not those that --step means.
        counted = [] if selection.steps else counted
        self._optimizer = Steps(optimizers, "after optimizer step", selection, counted)
        self._step: object = None
        self._latest = process.clock.first

    def take(self, record: Record, time: datetime) -> None:
        step = record.get("step")
        # A worker has only inherited its step, and a line that was written late has an old one.
        if isinstance(step, int | float | str) and not self._process.is_worker:
            if step != self._step and time >= self._latest:
                self._step = step
                self._steps.see(step, microseconds(time))
            self._latest = time

    def finish(self, rank: Rank | None) -> None:
        process = self._process
        self.take({"step": process.step}, process.active or process.last_seen)  # of its status file
        for steps in (self._steps, self._optimizer):
            steps.finish(microseconds(process.last_seen))
        for wait in self._samples.waits() if self._samples else ():
            name = f"waits {wait_words(wait.call)}{at(wait.place)}"
            self._draw(self._waits, name, round(wait.began * 1e6), round(wait.ended * 1e6))
        for pause in process.pauses:
            self._draw_stall(*pause)
        if stall := process.open_stall:
            thread = stall.snapshot.main if stall.snapshot else None
            self._draw_stall(stall.since, process.last_seen, thread)
        if rank and self._period.since <= rank.ending.time <= self._period.until:
            time = microseconds(rank.ending.time)
            if any(self._steps.chosen_parts(time, time)):
                self._end.instant("end", rank.detail, time, {})

    def _draw_stall(self, began: datetime, ended: datetime, thread: Thread | None) -> None:
        name = "no progress"
        if thread:
            if call := waits_in(thread):
                name += f": waits {wait_words(call)}"
            name += at(user_frame(thread.python))
        self._draw(self._stalls, name, microseconds(began), microseconds(ended))

    def _draw(self, row: Row, name: str, began: int, ended: int) -> None:
        for part in self._steps.chosen_parts(began, ended):
            row.draw(name, *part, {})
