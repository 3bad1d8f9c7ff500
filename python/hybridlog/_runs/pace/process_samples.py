"""One process's samples and steps."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from hybridlog._runs.files.samples import FIRST_CODE_POINT, PERIOD, Line, SampleFile, sample_paths
from hybridlog._runs.model.processes import Process
from hybridlog._runs.pace.activities import Activities
from hybridlog._runs.stacks.collectives import Call
from hybridlog._runs.stacks.frames import Frame, user_frame
from hybridlog._runs.text.notes import Notes


class Step(NamedTuple):
    number: int
    time: float  # at which it began, or at which the optimizer's ended
    counts_optimizer: bool


class Wait(NamedTuple):
    began: float
    ended: float
    call: Call
    place: Frame | None


class Row(NamedTuple):
    text: str  # a character of the activities for each instant
    groups: list[tuple[int, int, int]]  # an instant, a process group, and its uses around then


class ProcessSamples:
    """Times are seconds since 1970, and an instant is a time over `PERIOD`."""

    def __init__(self, files: list[SampleFile], span: range, notes: Notes) -> None:
        self._files, self._notes = files, notes
        self.span = span  # of instants

    @classmethod
    def of(cls, process: Process, notes: Notes) -> "ProcessSamples | None":
        name = process.start.status_file
        if not isinstance(name, str) or not name.isascii() or name.count(".") != 2:
            return None
        paths = sample_paths(process.folder, process.rank)
        files = [SampleFile(path, name.split(".")[1], notes) for path in paths]
        firsts = [line.at for file in files if (line := next(file.lines(), None))]
        ends = [line.at + len(line.samples) for file in files for line in file.last_lines(2)]
        if not firsts:
            return None
        if ends and ends[-1] < firsts[0]:
            files[-1].note_damage()
        return cls(files, range(firsts[0], (ends or firsts)[-1]), notes)

    def steps(self) -> list[Step]:
        """The script's, or else the optimizer's. Quick ones are thinned."""
        return _steps_in((file, line) for file in self._files for line in file.lines())

    def last_steps(self) -> list[Step]:
        return _steps_in((file, line) for file in self._files for line in file.last_lines(24))

    def row(self, windows: Iterable[range], activities: Activities) -> Row:
        tables = [_Translation(file, activities) for file in self._files]
        pieces: list[str] = []
        groups: list[tuple[int, int, int]] = []
        for window in windows:
            at = window.start
            for file, table in zip(self._files, tables, strict=True):
                for line in file.lines(window.start, window.stop):
                    part = line.samples[max(at - line.at, 0) : max(window.stop - line.at, 0)]
                    if not part:
                        continue
                    pieces += Activities.UNKNOWN * (line.at - at), part.translate(table)
                    at = max(at, line.at) + len(part)
                    middle = line.at + len(line.samples) // 2
                    groups += ((middle, *one) for one in file.groups_in(line) if middle in window)
            pieces.append(Activities.UNKNOWN * (window.stop - at))
        return Row("".join(pieces), groups)

    def waits(self) -> Iterator[Wait]:
        """For peers or the GPU. Each is known to a sample at either end."""
        activities = Activities(self._notes)
        last: Wait | None = None
        last_end = 0
        for file in self._files:
            table = _Translation(file, activities)
            for line in file.lines():
                at = line.at
                for character, run in groupby(line.samples.translate(table)):
                    start, at = at, at + len(list(run))
                    activity = activities[character]
                    if activity.call is None or start < last_end:
                        continue
                    place = user_frame(activity.thread.python)
                    if last and start == last_end and last[2:] == (activity.call, place):
                        last = last._replace(ended=at * PERIOD)
                    else:
                        yield from filter(None, [last])
                        last = Wait(start * PERIOD, at * PERIOD, activity.call, place)
                    last_end = at
        yield from filter(None, [last])


class _Translation(dict[int, int]):
    """From a file's characters to those of the activities."""

    def __init__(self, file: SampleFile, activities: Activities) -> None:
        self._file, self._activities = file, activities

    def __missing__(self, code: int) -> int:
        self[code] = self._activities.number_of(code - FIRST_CODE_POINT, self._file)
        return self[code]


def _steps_in(lines: Iterable[tuple[SampleFile, Line]]) -> list[Step]:
    steps: list[Step] = []
    for file, line in lines:
        if steps and steps[-1].counts_optimizer and not line.counts_optimizer:
            steps.clear()
        for number, time in file.steps_in(line):
            if not steps or time >= steps[-1].time:
                steps.append(Step(number, time, line.counts_optimizer))
    return steps
