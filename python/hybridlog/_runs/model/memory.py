"""Reads from a process's last figures whether its memory had grown, or run out."""

from hybridlog._runs.model.processes import Process
from hybridlog._runs.model.series import Sample

_NEARLY_ALL = 0.95
_GROWTH_WORTH_TELLING = 1.25
# The last figures may be that many seconds older than the kill.
_UNSEEN_SECONDS = 5


def last_memory(process: Process) -> Sample | None:
    return next(reversed(_measured(process)), None)


def grown_from(process: Process) -> Sample | None:
    """An earlier sample with clearly less, from after the start, in which every program grows."""
    samples = _measured(process)
    stepped = [sample for sample in samples if sample.step is not None]
    early = stepped[:1] or samples[len(samples) // 2 :][:1]
    if early and (samples[-1].memory or 0) > _GROWTH_WORTH_TELLING * (early[0].memory or 0):
        return early[0]
    return None


def ran_out_of_memory(process: Process) -> bool:
    """Whether little was left, or as little as it had lately been taking in a few seconds."""
    samples, free = _measured(process), process.free_memory
    if not samples or not (limit := samples[-1].limit):
        return False
    last, before = samples[-1], samples[-2:][0]
    seconds = max((last.time - before.time).total_seconds(), 1)
    growth = ((last.memory or 0) - (before.memory or 0)) / seconds * _UNSEEN_SECONDS
    left = limit - (last.memory or 0) if free is None else free
    return left <= min(max(limit * (1 - _NEARLY_ALL), growth), limit / 4)


def _measured(process: Process) -> list[Sample]:
    return [sample for sample in process.series if sample.memory]
