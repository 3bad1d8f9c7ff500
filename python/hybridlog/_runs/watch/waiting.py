"""Decides when a job has finished, has failed for good, or has been stalled too long.

A wrong answer may cancel a healthy job. So nothing ends the wait while any rank makes progress,
and the report has to agree.
"""

import time
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal, NamedTuple

from hybridlog._runs.files.discovery import find_files
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.report.contents import Report
from hybridlog._runs.stages import attempts_in, report_on
from hybridlog._runs.text.notes import InputError, Notes, no_progress
from hybridlog._runs.watch.job import Followed, Job, has_launcher

Outcome = Literal["finished", "failed", "stalled"]

# All in seconds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 20
_PAUSE_PER_SECOND_OF_WORK = 50
_RESTART_WITHIN = 300  # a launcher stops the other ranks, meets its peers, and starts Python
_RERUN_WITHIN = 5  # by a loop in the script that started `watch`
_NEW_JOB_WITHIN = 20  # of a job that is started together with `watch`
_RENEWED_WITHIN = 10  # a status file, with time to spare
_OLD_FILES = (
    "waiting for a new job: no process of these files is seen to run. Try `hybridlog report`."
)
_SUSPENDED = "all ranks are stopped, as by SIGSTOP or Ctrl-Z. Waiting for them to go on."


class Result(NamedTuple):
    outcome: Outcome
    report: Report | None  # None if the files were removed at the end


def wait(
    paths: Sequence[Path], stall_seconds: float, notes: Notes, after_poll: Callable[[], None]
) -> Result:
    job, pause = Job(paths, stall_seconds, notes), 0.0
    suspected, next_reading = None, 0.0
    while True:
        began = time.process_time()
        job.poll(pause)
        previous, suspected = suspected, _suspected(job, stall_seconds)
        work = time.process_time() - began
        if suspected != previous:  # it has to last, since files are read one after the other
            next_reading = 0
        elif suspected and job.clock >= next_reading:
            result = _confirmed(job, suspected, paths, notes)
            job.poll(0)  # the reading may have taken minutes
            if result and _suspected(job, stall_seconds) == suspected:
                return result
            next_reading = job.clock + (time.process_time() - began) * _PAUSE_PER_SECOND_OF_WORK
        if job.clock > _RENEWED_WITHIN and any(job) and not job.ranks():
            notes.add(_OLD_FILES)
        if job.is_suspended():
            notes.add(_SUSPENDED)
        after_poll()
        pause = min(max(work * _PAUSE_PER_SECOND_OF_WORK, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        time.sleep(pause)


def _suspected(job: Job, stall_seconds: float) -> Outcome | None:
    ranks = job.ranks()
    if not ranks or (job.changed is None and job.clock < min(_NEW_JOB_WITHIN, stall_seconds)):
        return None
    running = [
        one for one in {*ranks, *(one for one in job if one.is_new)} if one and not one.is_over
    ]
    if not running and all(one and one.has_finished for one in ranks):
        return "finished"
    idle = min((_idle_seconds(one, job) for one in running), default=job.clock)
    if job.changed is not None:
        idle = min(idle, job.clock - job.changed)
    failed = [one for one in ranks if one and (one.has_raised or one.is_over)]
    failed = [one for one in failed if not one.has_finished]
    if failed or not running:
        if idle < _restart_seconds(failed, bool(running), stall_seconds):
            return None
        if not running or idle < stall_seconds:
            return "failed"
    if idle >= stall_seconds and (failed or any(_shows_stall(one, job) for one in running)):
        return "stalled"
    return None


def _idle_seconds(process: Followed, job: Job) -> float:
    """Another host's files may lag, so its rank is idle only for as long as it has said."""
    return process.idle + (job.clock - process.heard) * _is_frozen(process, job)


def _is_frozen(process: Followed, job: Job) -> bool:
    return (
        process.is_local
        and process.status is not None
        and job.clock - process.heard > _RENEWED_WITHIN
    )


def _shows_stall(process: Followed, job: Job) -> bool:
    return process.has_stall or _is_frozen(process, job)


def _restart_seconds(failed: Sequence[Followed], some_run: bool, stall_seconds: float) -> float:
    """How long to wait for a restart, or for ranks that have yet to start."""
    launchers = {has_launcher(one) for one in failed if one.start.in_job}
    if True in launchers:
        return _RESTART_WITHIN
    if None in launchers or some_run or not failed:
        return min(_RESTART_WITHIN, stall_seconds)
    return min(_RERUN_WITHIN, stall_seconds)


def _confirmed(job: Job, suspected: Outcome, paths: Sequence[Path], notes: Notes) -> Result | None:
    own = [one for one in job if one.is_new]
    try:
        files = find_files(paths, notes)
        attempts = attempts_in(files, notes, no_progress)
        _tell_who_is_alive(attempts, own)
        report = report_on(attempts, files, None, notes)
    except (InputError, OSError) as error:
        notes.add(str(error))
        # Without its files, another host's rank is silent whether it runs or not.
        is_over = all(one.is_over and (one.is_local or not one.is_gone) for one in own)
        return Result(suspected, None) if is_over else None
    if report.has_failed:
        return Result("failed", report)
    if all(one.is_over for one in own) and all(one.is_over for one in report.ranks):
        return Result("finished", report)
    is_stalled = report.finding is not None and report.finding.problem != "at_work"
    return Result("stalled", report) if is_stalled and suspected == "stalled" else None


def _tell_who_is_alive(attempts: Sequence[Attempt], own: Sequence[Followed]) -> None:
    """Left to itself, the report would go by other hosts' clocks."""
    followed = {(one.writer, one.start.ticks): one for one in own}
    now = datetime.now(timezone.utc)
    for attempt in attempts:
        for process in (*attempt.ranks.values(), *attempt.launchers):
            seen = followed.get(((process.host, process.pid), process.start.ticks))
            if seen and process.alive is None:
                if seen.is_gone:
                    process.alive = False
                elif process.renewed:
                    process.renewed = now
