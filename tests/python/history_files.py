"""Writes rank<N>.history by docs/run-files.md, for files that no real job gives on demand."""

import itertools
import struct
from pathlib import Path

from run_files import BEGAN

FORGET, SITE, SOURCE = 0, 1, 2
INT, UINT, LONG_DOUBLE, STRING, RANGE, KEY, LOGGER, JSON = 4, 5, 10, 12, 13, 14, 15, 16
HEADER_SIZE = 64


def checksum(data):
    words = memoryview(data + bytes(-len(data) % 4)).cast("I")
    sums = list(itertools.accumulate(words, initial=1))
    return ((sum(sums) - 1) * 0x9E3779B97F4A7C15 + sums[-1]) % 2**64


def integer(number, tag=INT):
    return struct.pack("<Bq", tag, number)


def text(value, tag=STRING):
    data = value if isinstance(value, bytes) else value.encode()
    return struct.pack("<BI", tag, len(data)) + data


def field(key, value):
    return text(key, KEY) + value


def entry(kind, body=b""):
    return struct.pack("<II", 8 + len(body), kind) + body


def site(pattern="{}", number=16, level=(10, "DEBUG"), logger="ops"):
    values = integer(level[0]) + text(level[1]) + text(logger) + text("/job/op.cpp")
    values += integer(8) + text("op") + (b"" if pattern is None else text(pattern))
    return entry(SITE, struct.pack("<I", number) + values)


def source(pid=100, number=17, context=b"", host="node0", mantissa_bits=64):
    values = text(host) + integer(pid) + integer(1, UINT) + text("main") + integer(mantissa_bits)
    return entry(SOURCE, struct.pack("<I", number) + values + context)


def record(seconds, *values, site=16, source=17):
    """`seconds` count from BEGAN."""
    time = int(BEGAN.timestamp()) * 10**9 + round(seconds * 1e9)
    return entry(site, struct.pack("<Iq", source, time) + b"".join(values))


class History:
    def __init__(self, ring_size=16 << 20):
        self.ring_size = ring_size
        self.ring = bytearray()
        self.end = 0
        self.writers = set()

    def add(self, *entries, writer=1):
        """Appends one segment. A writer's first begins with a *forget*, as the real one's does."""
        body = b"".join(entries)
        if writer not in self.writers and not body.startswith(entry(FORGET)):
            body = entry(FORGET) + body
        self.writers.add(writer)
        size, left = 40 + len(body), self.ring_size - self.end % self.ring_size
        gap = left if size > left else 0
        rest = struct.pack("<QQQ", self.end + gap, writer, gap) + body
        offset = (self.end + gap) % self.ring_size
        self.ring[offset : offset + size] = (
            b"\xf5SEG" + struct.pack("<IQ", size, checksum(rest)) + rest
        )
        self.end += gap + size
        return self

    def to_bytes(self, version=1):
        header = b"HYBRIDLOGHISTORY" + struct.pack("<5Q", version, 0, self.ring_size, 0, self.end)
        return header + struct.pack("<Q", checksum(header)) + self.ring

    def save(self, folder, rank=0):
        path = Path(folder) / f"rank{rank}.history"
        path.write_bytes(self.to_bytes())
        return path


def saying(*lines, pid=100, host="node0"):
    """A history of (seconds, message) pairs."""
    records = (record(seconds, text(message)) for seconds, message in lines)
    return History().add(site(), source(pid, host=host), *records)
