"""Matches the ranks' collectives and sends. Both backends match them by their order alone."""

from collections import Counter, defaultdict

LATENCY = 0.002


class Work:
    """A collective, or some sends and receives, of one rank."""

    def __init__(self, rank, op, number=0):
        self.rank, self.op, self.number = rank, op, number
        self.missing = len(op.peers) or 1
        self.finished_at = None
        self.error = None

    @property
    def is_pending(self):
        return self.finished_at is None and self.error is None


class Network:
    def __init__(self, clock):
        self.clock = clock
        self.broken_link = None  # a set of two ranks
        self._counts = Counter()
        self._posted = defaultdict(dict)

    def post(self, work):
        """Returns the works that have met so far, by rank, if it is a collective."""
        op, me = work.op, work.rank.index
        if not op.peers:
            return self._meet(work, op.group.name, op.group.members)
        for name, peer in op.peers:
            pair = (me, peer) if name == "send" else (peer, me)
            self._meet(work, (op.group.name, pair), pair)
        return {}

    def _meet(self, work, channel, members):
        me = work.rank.index
        self._counts[channel, me] += 1
        met = self._posted[channel, self._counts[channel, me]]
        met[me] = work
        if len(met) == len(members) and self._can_finish(met):
            self.clock.after(LATENCY, self._finish, met)
        return met

    def _can_finish(self, met):
        works = met.values()
        if self.broken_link and self.broken_link <= met.keys():
            return False
        if len({(w.op.name, w.op.elements) for w in works if not w.op.peers}) > 1:
            return False
        return all(work.rank.can_transfer(work, met) for work in works)

    def _finish(self, met):
        for work in met.values():
            work.missing -= 1
            if work.missing == 0 and work.error is None:
                work.finished_at = self.clock.now
                work.rank.on_finished()
