"""A rank whose CPU queues work for its GPU. Names in comments are of ProcessGroupNCCL.cpp."""

from collections import deque

from . import stacks
from .clock import Thread, forever
from .network import Work
from .ranks import Rank

WATCHDOG, MONITOR, AUTOGRAD = "pt_nccl_watchdg", "pt_nccl_heartbt", "pt_autograd_0"
POLL_SECONDS = 0.1  # kWatchdogThreadSleepMillis
DUMP_SECONDS = 60  # four times getDumpTimeout()
HEARTBEAT_SECONDS = 480  # heartbeatTimeoutInSec_

_SOURCE = ("/pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp", 0, "")
_OP_TYPES = {"all_reduce": "ALLREDUCE", "barrier": "ALLREDUCE", "all_gather": "ALLGATHER"}
_OP_TYPES |= {"send": "SEND", "recv": "RECV", "batch_isend_irecv": "COALESCED"}
_ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"
_PEERS_MEMORY = "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"
_REMOTE_ERROR = (
    "NCCL error: remote process exited or there was a network error, NCCL version 2.28.9\n"
    "ncclRemoteError: A call failed possibly due to a network error or a remote process exiting "
    "prematurely."
)


class NcclRank(Rank):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.queue = deque()  # (op, work) for all that the GPU has yet to finish
        self.posted = []  # the works whose kernels have begun, and that the stream will wait for
        self.enqueued = []  # the works that the watchdog knows of
        self.cuda_error = None
        self.gpu = Thread(self.clock, self._run_gpu())
        self.threads[AUTOGRAD] = ((), stacks.IDLE_AUTOGRAD)
        self.can_get_stuck = self.random.random() < self.job.stuck_watchdogs
        self.in_driver_since = None
        self.failed_groups = set()
        self.is_dumping = self.is_disconnected = self.has_captured = False

    # The CPU.

    def compute(self, op):
        yield from self._launch(op)
        yield op.value / 20

    def capture(self, op):
        """collective() counts what is captured, but enqueues no work for it."""
        self.has_captured = True
        for captured in op.value:
            if captured.group:
                self.enter(captured)

    def replay(self, op):
        """No replay is counted or watched."""
        return self._launch(op)

    def start(self, op):
        work = self.enter(op)
        if not op.peers:  # getSequenceNumberForGroup() is seqCollective_, without seqP2P_
            self.recorder.note_progress()
        yield from self._launch(op, work)
        self.enqueued.append(work)  # workEnqueue() comes after the launch
        self.later(self.job.timeout + self.random.random() * POLL_SECONDS, self._time_out, work)

    def call(self, op):
        yield from self.start(op)
        if op.name == "barrier":  # the only call for which WorkNCCL::wait() blocks the CPU
            yield from self.item(op)

    def wait(self, op):
        """WorkNCCL::synchronizeStream() makes the stream wait, and not the CPU."""
        self._push(op, None)

    befall = wait  # it comes when the GPU gets there, however far ahead the CPU is
    hung_kernel = bad_kernel = replay

    def item(self, op):
        return self._wait_in_driver(0, stacks.IN_DRIVER)

    def hang_in_backward(self, op):
        self.native = stacks.ASLEEP_IN_TORCH
        self.threads[AUTOGRAD] = (stacks.CUSTOM_BACKWARD, stacks.IN_SYSTEM_CALL)
        return forever()

    def _launch(self, op, work=None):
        native = stacks.LAUNCHING_NCCL if work else stacks.IN_DRIVER
        yield from self._wait_in_driver(self.job.launch_queue, native)
        self._push(op, work)

    def _push(self, op, work):
        if not self.queue:
            self.gpu.wake()
        self.queue.append((op, work))

    def _wait_in_driver(self, most_queued, native):
        if len(self.queue) > most_queued:
            self.native, self.in_driver_since = native, self.clock.now
            if self.op.frames == stacks.BACKWARD:  # the main thread waits for autograd's
                self.native = stacks.ASLEEP_IN_TORCH
                self.threads[AUTOGRAD] = ((), (*native[:-1], "c++", "c"))
            if self.can_get_stuck:
                seconds = HEARTBEAT_SECONDS * self.random.uniform(1, 2)
                self.later(seconds, self._check_heartbeat, self.clock.now)
            while len(self.queue) > most_queued and not self.cuda_error:
                yield
            self.native, self.in_driver_since = stacks.INTERPRETING, None
            self.threads[AUTOGRAD] = ((), stacks.IDLE_AUTOGRAD)
        if self.cuda_error:
            yield from self.fail("torch.AcceleratorError", self.cuda_error)

    # The GPU.

    def _run_gpu(self):
        while True:
            while not self.queue:
                yield
            op, work = self.queue[0]
            for kernel in op.value if op.kind == "replay" else (op,):
                yield from self._execute(kernel, work)
            self.queue.popleft()
            self.cluster.moved_at = self.clock.now
            if self.in_driver_since is not None:
                self.main.wake()

    def _execute(self, op, work):
        if op.kind == "compute":
            yield self.jittered(op.value)
        elif op.kind == "befall":
            self.cluster.befall(self, *op.value)
        elif op.kind == "hung_kernel":
            yield from forever()
        elif op.kind == "bad_kernel":
            self._fault(_ILLEGAL_ACCESS)
            yield from forever()
        if op.kind in ("start", "call"):
            self.posted.append(work or Work(self, op))
            self.cluster.network.post(self.posted[-1])
            if self.cluster.has_closed_connections:
                self._notice_closed()
        if op.kind in ("wait", "call"):
            while any(work.finished_at is None for work in self.posted):
                yield
            self.posted.clear()

    def can_transfer(self, work, met):
        """Between hosts, a thread of the process moves the data. Within one, the GPU does."""
        if self.is_frozen and any(self.job.host(peer) != self.host for peer in met):
            return False
        return self.status is None and not self.gpu.is_stopped

    def on_finished(self):
        self.gpu.wake()

    def _fault(self, text):
        """The error sticks. The main thread's next call gets it, or the watchdog's query."""
        self.cuda_error, self.gpu.is_stopped = text, True
        if self.in_driver_since is not None:
            self.main.wake()
        if work := next((work for work in self.enqueued if work.finished_at is None), None):
            self.later(self.random.random() * POLL_SECONDS, self._rethrow, work.op.group, text)

    def disconnect(self):
        if not self.is_disconnected:
            self.is_disconnected = self.gpu.is_stopped = True
            self.cluster.has_closed_connections = True
            for rank in self.cluster.ranks:
                rank._notice_closed()

    def _notice_closed(self):
        """Mostly a kernel just goes on waiting for a peer that is gone."""
        for work in self.posted if self.is_running and not self.gpu.is_stopped else ():
            peers = [peer for _, peer in work.op.peers] or work.op.group.members
            gone = [peer for peer in peers if self.cluster.ranks[peer].is_disconnected]
            if not gone or not work.is_pending or self.random.random() < 0.8:
                continue
            if self.job.host(gone[0]) == self.host:
                self.later(0.01, self._fault_in, work)
            elif work.number:  # checkAndSetException()
                self.later(self.random.uniform(0.1, 20), self._give_up, work, _REMOTE_ERROR)

    def _fault_in(self, work):
        if work.is_pending and not self.gpu.is_stopped:
            self._fault(_PEERS_MEMORY)

    # The watchdog: Watchdog::runLoop().

    @property
    def _is_watchdog_stuck(self):
        """finishedGPUExecutionInternal() can block on a lock that a waiting thread holds."""
        is_querying = any(work.finished_at is None for work in self.enqueued)
        return self.can_get_stuck and self.in_driver_since is not None and is_querying

    def _time_out(self, work):
        """WorkNCCL::checkTimeout() counts from the call, and the oldest work comes first."""
        if work.finished_at is not None:
            return
        op = work.op
        work = next(w for w in self.enqueued if w.op.group == op.group and w.finished_at is None)
        op, limit = work.op, round(self.job.timeout * 1000)
        size = 0 if op.name == "batch_isend_irecv" else op.elements or 1
        gathered = size * len(op.group.members) if op.name == "all_gather" else size
        text = (
            f"[Rank {self._rank_in(op.group)}] Watchdog caught collective operation timeout: "
            f"WorkNCCL(SeqNum={work.number}, OpType={_OP_TYPES[op.name]}, NumelIn={size}, "
            f"NumelOut={gathered}, Timeout(ms)={limit}) ran for {limit + 9} milliseconds before "
            "timing out."
        )
        self._give_up(work, text, is_timeout=True)

    def _give_up(self, work, text, is_timeout=False):
        group = work.op.group
        if not work.is_pending or group in self.failed_groups or self._is_watchdog_stuck:
            return
        self.failed_groups.add(group)  # each group has a watchdog of its own
        if is_timeout:
            self._say(WATCHDOG, text)
        enqueued, completed = self._pg_status(group)
        self._say(
            WATCHDOG,
            f"{self._prefix(group)} failure detected by watchdog at work sequence id: {work.number}"
            f" PG status: last enqueued work: {enqueued}, last completed work: {completed}",
        )
        # broadcastDumpSignal() goes through the store, which is in the first host's launcher.
        has_store = any(rank.host == 0 and rank.status is None for rank in self.cluster.ranks)
        for rank in self.cluster.ranks if has_store else (self,):
            rank.later(self.random.uniform(0.01, 1), rank._on_dump_signal, self)
        self.later(DUMP_SECONDS, self._tear_down, group, text)

    def _tear_down(self, group, text):
        """WorkNCCL::handleException()"""
        down = "To avoid data inconsistency, we are taking the entire process down."
        self._say(WATCHDOG, f"[Rank {self._rank_in(group)}] {down}")
        self._rethrow(group, text)

    def _rethrow(self, group, text):
        """Watchdog::run()"""
        if not self.is_disconnected:
            ended = "Process group watchdog thread terminated with exception"
            text = f"{self._prefix(group)}{ended}: {text}"
            self._say(WATCHDOG, text)
            self.abort(WATCHDOG, "torch_cuda", type="c10::DistBackendError", text=text)

    # The heartbeat monitor: HeartbeatMonitor::runLoop().

    def _on_dump_signal(self, sender):
        """Every rank gets it, also one that hangs on its CPU, and is aborted in the end."""
        if self.is_dumping:
            return
        world, source = self.groups[0], "this local rank"
        if not self.failed_groups:
            observed = "Observed flight recorder dump signal from another rank via TCPStore."
            self._say(MONITOR, self._prefix(world) + observed)
            source = f" rank {self.cluster.numbers[sender.index]}"
        enqueued, completed = self._pg_status(world)
        self._dump(
            f"Received a dump signal due to a collective timeout from {source} and we will try our "
            f"best to dump the debug info. Last enqueued NCCL work: {enqueued}, last completed "
            f"NCCL work: {completed}.This is most likely caused by incorrect usages of collectives",
            "collective timeout or exception",
        )

    def _check_heartbeat(self, since):
        if self.in_driver_since == since and self._is_watchdog_stuck and not self.is_dumping:
            self._dump(
                f"ProcessGroupNCCL's watchdog got stuck for {HEARTBEAT_SECONDS} seconds without "
                "making progress in monitoring enqueued collectives.",
                "ProcessGroupNCCL watchdog hang",
            )

    def _dump(self, text, reason):
        self.is_dumping = True
        prefix = self._prefix(self.groups[0])
        self._say(MONITOR, prefix + text)
        if self.holds_gil:
            no_gil = "Could not acquire GIL within 300 ms on exit, possible GIL induced hang"
            self._say(MONITOR, prefix + no_gil)
        ending = f"Terminating the process after attempting to dump debug info, due to {reason}."
        self.later(HEARTBEAT_SECONDS, self._terminate, prefix + ending)

    def _terminate(self, text):
        """terminateProcess()"""
        self._say(MONITOR, text, "CRITICAL")
        self.abort(MONITOR, "torch_cuda")

    def _say(self, thread, text, level="ERROR"):
        if self.job.captures_torch:
            self.recorder.log(text, _SOURCE, thread, level, "torch.cpp")

    def _rank_in(self, group):
        numbers = self.cluster.numbers
        return sum(numbers[member] < numbers[self.index] for member in group.members)

    def _prefix(self, group):
        """createLogPrefix()"""
        name = "0(default_pg)" if group.name == "0" else group.name
        return f"[PG ID {self.groups.index(group)} PG GUID {name} Rank {self._rank_in(group)}] "

    def _pg_status(self, group):
        """pgStatus_ takes the numbers of sends as well as those of collectives, and learns at the
        watchdog's next look that one has finished."""
        works = [work for work in self.enqueued if work.op.group == group]
        seen_until = self.clock.now - POLL_SECONDS / 2
        done = [work for work in works if work.finished_at and work.finished_at < seen_until]
        return works[-1].number if works else -1, done[-1].number if done else -1

    def counts(self, group, version):
        """What the `collectives` event says of a group. It has seqCollective_ and pgStatus_."""
        entered = len(self.collectives[group])
        if version == 2:
            return {"entered": entered, "last": []}
        enqueued, completed = self._pg_status(group)
        is_in_call = self.op.group == group and self.op.frames != stacks.BACKWARD
        if enqueued == entered and completed < entered:
            done = max(completed, 0)
        elif enqueued == completed and not is_in_call and (enqueued != -1 or entered == 0):
            done = entered
        else:
            done = None
        return {"entered": entered, "completed": done, "last": [], "uncounted": self.has_captured}
