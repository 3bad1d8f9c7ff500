"""A rank that computes on its CPU, and communicates with gloo."""

from . import stacks
from .network import LATENCY
from .ranks import Rank

_TCP = "/__w/pytorch/pytorch/third_party/gloo/gloo/transport/tcp"
_CLOSED = (
    f"[{_TCP}/pair.cc:553] Connection closed by peer {{}}",
    f"[{_TCP}/pair.cc:537] Read error {{}}: Connection reset by peer",
)
_ADVICE = ". This is typically caused by a remote worker crashing."
_TOO_LONG = (
    f"[enforce fail at {_TCP}/pair.cc:456] op.preamble.length <= op.nbytes. {{}} vs {{}}. "
    "Received data size doesn't match expected size. "
    "Is there a distributed collective mismatch in your code?"
)


class GlooRank(Rank):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.closed = set()  # the groups whose connections this rank has closed
        self.failed = None  # the work whose error the main thread raised

    def compute(self, op):
        self.native = stacks.COMPUTING
        yield self.jittered(op.value)

    def item(self, op):
        pass

    def befall(self, op):
        self.cluster.befall(self, *op.value)

    def call(self, op):
        return self._wait_for([self._post(op)])

    def start(self, op):
        self.unawaited.append(self._post(op))

    def wait(self, op):
        works, self.unawaited = self.unawaited, []
        return self._wait_for(works)

    def _wait_for(self, works):
        for work in works:
            self.native = stacks.WAITING_FOR_SEND if work.op.peers else stacks.ASLEEP_IN_TORCH
            while work.is_pending:
                yield
            if work.error:
                self.failed = work
                yield from self.fail("RuntimeError", work.error)

    def _post(self, op):
        work = self.enter(op)
        self.recorder.note_progress()
        self._check_sizes(self.cluster.network.post(work))
        self.later(self.job.timeout, self._time_out, work)
        if self.cluster.has_closed_connections:
            self.later(LATENCY, self._notice_closed)
        return work

    def can_transfer(self, work, met):
        return self.is_running and work.op.group not in self.closed

    def on_finished(self):
        self.main.wake()

    def _peers(self, op):
        """Collectives go round a ring, so a rank talks only with its two neighbours."""
        if op.peers:
            return [peer for _, peer in op.peers]
        ring = op.group.members
        at = ring.index(self.index)
        return [ring[(at + 1) % len(ring)], ring[at - 1]]

    def _check_sizes(self, met):
        """Pair::prepareRead throws on gloo's own thread, in the rank that is sent too much."""
        if len({work.op.elements for work in met.values()}) < 2:
            return
        for work in met.values():
            op, rank = work.op, work.rank
            sent = met.get(rank._peers(op)[op.name == "all_gather"])
            if sent and sent.op.name == op.name and sent.op.elements > op.elements:
                text = _TOO_LONG.format(sent.op.elements, op.elements)
                rank.later(LATENCY, rank._abort_in_loop, text)

    def _abort_in_loop(self, text):
        self.abort("gloo_tcp_loop", "torch_cpu", type="gloo::EnforceNotMet", text=text)

    def _time_out(self, work):
        """UnboundBuffer::waitRecv closes all the group's connections before it throws."""
        if work.is_pending:
            pending = self._pending(work.op.group)
            for other in pending:
                other.error = "Application timeout caused pair closure"
            first = self.random.choice(pending)  # each runs on one of gloo's two threads
            name = first.op.peers[0][0] if first.op.peers else self.random.choice(("recv", "send"))
            first.error = (
                f"[{_TCP}/unbound_buffer.cc:{129 if name == 'send' else 78}] Timed out waiting "
                f"{self.job.timeout * 1000:.0f}ms for {name} operation to complete"
            )
            self._close([work.op.group])
            self.main.wake()

    def disconnect(self):
        self._close(self.groups)

    def _close(self, groups):
        self.closed.update(groups)
        self.cluster.has_closed_connections = True
        for rank in self.cluster.ranks:
            if not rank.main.is_stopped and rank.op.kind != "exiting":
                rank.later(2 * LATENCY, rank._notice_closed)

    def _pending(self, group):
        works = self.collectives[group][-2:] + self.sends[group][-2:]
        return [work for work in works if work.is_pending]

    def _notice_closed(self):
        for work in (work for group in self.groups for work in self._pending(group)):
            for peer in (self.cluster.ranks[index] for index in self._peers(work.op)):
                is_cut_off = self.cluster.network.broken_link == {self.index, peer.index}
                if work.op.group in peer.closed and not is_cut_off:
                    address = f"[10.0.0.{peer.host + 1}]:{4020 + peer.index}"
                    work.error = self.random.choice(_CLOSED).format(address) + _ADVICE
                    self.main.wake()

    def counts(self, group, version):
        """What the `collectives` event says of a group."""
        works = self.collectives[group]
        if version == 2:  # ProcessGroupGloo::send and recv raise the sequence number too
            sends = sum(len(work.op.peers) for work in self.sends[group])
            return {"entered": len(works) + sends, "last": list(map(_described, works[-4:]))}
        # The flight recorder has no sends, and retires a collective that fails. Only an error that
        # comes out of a Python call tells which one that was.
        unfinished = (work for work in works if work.is_pending or work is self.failed)
        done = next((work.number - 1 for work in unfinished), len(works))
        if self.failed and self.op.kind == "wait":
            done = None
        pending = [work.number - 1 for work in works if work.is_pending]
        first = max(0, min([*pending, len(works) - 4]))
        last = [_described(work) | {"thread": None} for work in works[first : first + 4]]
        uncounted = bool(self.sends[group])
        return {"entered": len(works), "completed": done, "last": last, "uncounted": uncounted}


def _described(work):
    shapes = [[work.op.elements]] if work.op.elements else []
    return {"number": work.number, "name": work.op.name, "shapes": shapes}
