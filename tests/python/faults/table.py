"""Every fault that is staged, with the rank, the place and the cause that the report must give."""

import functools
from typing import NamedTuple

NOBODY = "nobody"  # no rank is to blame
UNTOLD = "untold"  # the files cannot tell the guilty rank from another
ANYWHERE = "anywhere"  # as a place: no one line is right
_OPTIONS = {"s": "steps", "d": "ddp", "b": "brief"}


class Case(NamedTuple):
    name: str
    job: str  # the arguments of the script: the fault, then options
    ranks: int
    guilty: int
    kind: str | None  # of the failure; "stall" for a job that still runs; None for no failure
    place: str | None = None  # a mark in the script or kernels.cpp
    cause: str | None = None
    says: str = ""  # a pattern, for the first line and the remarks
    named: str | None = None  # NOBODY or UNTOLD, where it is not the guilty rank
    then: str | None = None  # what is done to the job from outside, at the step of the fault
    quick: bool = False  # `./dev test-all` runs it
    script: str = "job.py"
    suspects: tuple[int, ...] | None = None
    never_says: str | None = None  # a pattern, for the first line and the traceback
    idle: int = 4  # the seconds of a stall after which the job is asked or cancelled

    @property
    def title(self):
        steps = "" if "steps" in self.job.split() else ", no steps"
        return f"{self.name} (rank {self.guilty} of {self.ranks}{steps})"


def fault(name, job, jobs, *expected, **keys):
    """`jobs` reads `1/2 0/4`, for rank 1 of 2 and rank 0 of 4.

    After each, `s` has the job call `set_context` and `d` use DDP. With `b` it keeps the default
    `stall_seconds`, and is over before a stall is recorded. `./dev test-all` runs those with `q`.
    """
    for one in jobs.split():
        guilty, ranks, flags = int(one[0]), int(one[2]), one[3:]
        options = "".join(f" {word}" for flag, word in _OPTIONS.items() if flag in flags)
        yield Case(name, job + options, ranks, guilty, *expected, quick="q" in flags, **keys)


misleading = functools.partial(fault, script="misleading.py")

BAD_BATCH = "raised ValueError.*bad batch"
MISMATCH = "collective_mismatch"

# fmt: off
CASES = [
    # It hangs, and the others time out.
    *fault("waits on a lock", "lock timeout", "1/2s 0/4db", "stalled", "lock"),
    *fault("spins in C++ with the GIL", "spin timeout", "0/2q 2/4sd", "stalled", "spin",
           says="called from job.py"),
    *fault("its DataLoader worker hangs", "loader timeout", "1/2sq 3/4b", "stalled", "shard",
           says="in its worker"),
    *fault("its prefetch thread raises", "prefetch timeout", "0/2sq 1/2b", "stalled", "starve",
           says=f"thread prefetch had {BAD_BATCH}"),
    *fault("hangs under Hydra's handler", "lock timeout hydra", "1/2 2/4sd", "stalled", "lock"),
    *fault("hangs under Lightning's handler", "lock timeout lightning broadcast", "1/2sq 0/4d",
           "stalled", "lock"),
    *fault("hangs in a job that runs inside an except", "lock timeout fresh", "1/2s 0/2",
           "stalled", "lock"),
    *fault("hangs after a peer printed an error", "outlived timeout", "0/2s 2/4", "stalled",
           "lock"),
    *fault("hangs while a peer saves for a time", "beside timeout", "1/4s 3/4db", "stalled",
           "lock"),
    *fault("hangs while a peer saves without end", "beside timeout endless", "3/4s", "stalled",
           says="take_lock.*save_checkpoint|save_checkpoint.*take_lock", named=UNTOLD),
    # It hangs, and nobody has timed out.
    *fault("asked while it waits on a lock", "lock", "0/2q 1/4sd", "stall", "lock",
           says=r"waited [\d.]+ s in (all_reduce|backward)", then="ask"),
    *fault("asked while it spins", "spin", "1/2sd 0/4", "stall", "spin", then="ask"),
    *fault("asked while it is in a stray barrier", "barrier", "2/4s", "stall", "barrier",
           says="do not match", then="ask"),
    *fault("cancelled while it hangs", "lock", "1/2s 0/4d", "stalled", "lock",
           says=r"had waited [\d.]+ s .*SIGTERM", then="cancel"),
    # It fails.
    *fault("segfaults in a library that never logs", "segfault", "0/2sq 3/4d", "signal", "fill",
           says="SIGSEGV.*called from job.py"),
    *fault("its DataLoader worker segfaults", "decoder", "1/2", "exception", "fill",
           says="in its worker"),
    *fault("raises", "raise", "1/2 0/4sd", "exception", "raise", says=BAD_BATCH),
    *fault("cannot allocate", "allocate", "0/2s", "exception", "allocate", "out_of_memory"),
    *fault("raises under Hydra's handler, and exits slowly", "raise timeout hydra", "1/2sq 0/4",
           "exception", "raise", says=BAD_BATCH),
    *fault("raises, and cleans up slowly", "raise timeout cleanup", "0/2b 3/4s", "exception",
           "raise", says=BAD_BATCH),
    *fault("raises under Typer's hook", "raise typer", "1/2 2/4s", "exception", "raise",
           says=BAD_BATCH),
    *fault("raises into a finally with a barrier", "raise timeout finally", "1/2q 0/4sdb",
           "exception", "raise", says=BAD_BATCH),
    *fault("leaks, and is killed", "leak", "1/2sbq 0/4b", "killed", says=r"had grown from \d+ MB"),
    # Its collectives differ from the others'.
    *fault("calls a stray barrier", "barrier timeout", "1/4sq 0/4db", "stalled", "barrier",
           MISMATCH, says="called barrier.*called (all_reduce|backward).* at job.py"),
    *fault("calls a stray barrier, one of two", "barrier timeout", "1/2s", "stalled", None,
           MISMATCH, says="stray_barrier", named=UNTOLD),
    *fault("skips an all_reduce", "skip timeout", "0/4s 2/4b", "signal", "gradients", MISMATCH),
    *fault("skips an all_reduce, one of two", "skip timeout", "1/2sd", "signal", None, MISMATCH,
           named=UNTOLD),
    *fault("runs out of data", "uneven", "1/2sq 0/4d", "exception", None, "uneven_work"),
    *fault("runs out of data before a last barrier", "uneven timeout closing", "0/2s 3/4s",
           "stalled", "last barrier", "uneven_work"),
    # It is stopped from outside.
    *fault("one rank gets SIGUSR1", "signal", "1/2 0/4s", "terminated", "signal", says="SIGUSR1"),
    *fault("the job gets SIGHUP", "outside", "0/2sq", "terminated", says="SIGHUP",
           named=NOBODY, then="SIGHUP"),
    *fault("every rank gets SIGUSR1", "outside", "0/4s", "terminated", says="SIGUSR1",
           named=NOBODY, then="SIGUSR1 to ranks"),
    *fault("Ctrl-C", "outside", "0/2 0/4s", "terminated", None, "interrupted", named=NOBODY,
           then="SIGINT"),
    *fault("SIGTERM under Lightning's handler, with workers", "workers lightning", "0/2s 0/4",
           "terminated", says="terminated from outside", named=NOBODY, then="SIGTERM"),
    *fault("a pre-emption that is handled", "outside preemptible", "0/2s 0/2", None,
           says="got SIGUSR1.*handled", named=NOBODY, then="SIGUSR1 to ranks"),
    # Other processes write to the same files.
    *fault("raises after rank 0 ran a tool", "tool", "1/2sq 0/4", "exception", "raise"),
    *fault("raises under mp.spawn in one SLURM task", "raise spawn", "0/2q 3/4s", "exception",
           "raise"),
    *fault("its daemonized child raises", "daemon", "1/2s 0/4", "exception", "daemon"),
    *fault("a job dies before setup(), in a used folder", "early", "0/2", None,
           says="^[^\n]*files are 2 h old", named=NOBODY),
    # Nothing fails.
    *fault("logs the first NaN", "nan", "1/2s 0/2s", None, named=NOBODY,
           says=r"first NaN was logged by rank {guilty} in step 13"),
    *fault("raises, and a restart succeeds", "raise restart", "1/2s 0/2", None, named=NOBODY,
           says=f"Attempt 1 failed: rank {{guilty}} {BAD_BATCH}"),
    *fault("a long checkpoint and a long evaluation", "slow", "0/2q 2/4sd", None, named=NOBODY,
           says="no failure"),
    # All ranks raise, or the error reads like another rank's doing.
    *misleading("its disk is full, and all agree to raise", "save_and_agree", "2/4q 0/2s",
                "exception", "write", "disk_full"),
    *misleading("its disk is full, and dcp raises on all", "save_with_dcp", "1/4", "exception",
                "dcp", "disk_full"),
    *misleading("its NaN makes all ranks raise", "check_mean_loss", "3/4 1/2s", "exception",
                "finite"),
    *misleading("all ranks have the same bug", "read_setting", "0/4q 0/2s", "exception", "setting",
                "same_error", says="KeyError", named=NOBODY),
    *misleading("raises a KeyError that names a timeout", "read_variable", "1/2q 2/4s",
                "exception", "variable", says="KeyError"),
    *misleading("raises in the words of NCCL's watchdog", "dump", "0/2 3/4s", "exception", "dump",
                says="OSError"),
    # Ranks wait for each other.
    *misleading("both peers send", "exchange timeout", "3/4q", "stalled", ANYWHERE, "deadlock",
                named=NOBODY, suspects=(2, 3)),
    *misleading("both peers receive", "exchange timeout", "0/4s", "stalled", ANYWHERE, "deadlock",
                named=NOBODY, suspects=(0, 1)),
    *misleading("skips a send", "pass_on timeout", "1/4", "stalled", ANYWHERE, "deadlock",
                named=NOBODY, suspects=(1, 2)),
    *misleading("asked after it skipped a send", "pass_on", "2/4s", "stall", ANYWHERE,
                named=NOBODY, suspects=(2, 3), then="ask"),
    *misleading("reduces in the wrong group", "reduce_in_groups timeout", "3/4 0/4s", "stalled",
                "group", MISMATCH),
    *misleading("its shape differs, under DEBUG=DETAIL", "gather_rows detail", "2/4q 0/4s",
                "exception", "rows", MISMATCH, says=r"(?s)(?=.*\b7\D\D?4\b).*\b8\D\D?4\b"),
    *fault("skips an all_reduce, read without libtorch", "skip timeout elsewhere", "1/4s 3/4",
           "signal", "gradients", MISMATCH),
    # The cause is on another thread, or in a coroutine.
    *misleading("hangs while a thread logs metrics", "read_beside_metrics", "1/2sq 2/4", "stall",
                "read", then="ask"),
    *misleading("the writer of async_save hangs", "save_asynchronously", "2/4", "stall", "writer",
                then="ask"),
    *misleading("its saver gets ahead of a barrier", "save_beside_barrier timeout", "1/4 3/4s",
                "stalled", "plan", MISMATCH),
    *misleading("a thread keeps it from exiting", "leave_thread", "1/2 0/4", "stall", "watch",
                then="ask"),
    *misleading("hangs in an exit function", "leave_exit_function", "3/4", "stall", "watch",
                then="ask"),
    *misleading("hangs in backward on a device's thread", "run_backward", "0/2s 2/4", "stall",
                "backward", then="ask"),
    *misleading("a coroutine waits without end", "roll_out timeout", "1/2q 3/4s", "stalled",
                "reward"),
    # What the files show last is not the cause.
    *misleading("is killed just after a long pause", "die_after_pause", "1/2q 2/4", "killed"),
    *misleading("hangs ten hours after a thread's error", "read_after_failed_upload timeout hours",
                "0/2s 3/4", "stalled", "read", says="cannot upload", never_says="cannot upload"),
    *misleading("cancelled while one rank works for all", "prepare_data", "0/2q 2/4s",
                "terminated", says=r"rank {guilty}\b.*work", never_says="stalled", named=NOBODY,
                then="cancel"),
    *misleading("is frozen while it waits", "freeze_while_waiting", "1/4q 0/2s", "stalled",
                ANYWHERE, "frozen", then="cancel", idle=16),
    *misleading("all are killed, and read on another host", "train_on elsewhere", "0/2s 0/4",
                "killed", named=NOBODY, then="SIGSTOP SIGKILL to ranks"),
]
# fmt: on
