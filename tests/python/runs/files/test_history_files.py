"""What `view` makes of a rank<N>.history that is cut, damaged, foreign or hostile."""

import gzip
import json
import random
import struct
import sys

import pytest
from harness import run
from history_files import (
    FORGET,
    HEADER_SIZE,
    JSON,
    LOGGER,
    LONG_DOUBLE,
    RANGE,
    History,
    entry,
    field,
    integer,
    record,
    site,
    source,
    text,
)
from run_files import hybridlog

DAMAGED = "skipped a part that is damaged, or was overwritten during the reading"


@pytest.fixture
def view(tmp_path):
    """The records and the notes for a file's bytes."""

    def view(data, name="rank0.history"):
        path = tmp_path / name
        path.write_bytes(data if isinstance(data, bytes) else data.to_bytes())
        result = hybridlog("view", path, "--json", "--no-collapse")
        records = [json.loads(line) for line in result.out.split("\n")[:-1]]
        assert result.status == (0 if records else 2)
        notes = [line.removeprefix(f"hybridlog: {path}: ") for line in result.err.splitlines()]
        return records, notes

    return view


def messages(records):
    return [record["message"] for record in records]


def numbers(records):
    return [int(record["message"]) for record in records]


def counting(count, ring_size=16 << 20):
    """Each number in a segment of its own, with its definitions. All are SEGMENT bytes long."""
    history = History(ring_size)
    for number in range(count):
        history.add(entry(FORGET), site(), source(), record(number, integer(number)))
    return history


SEGMENT = counting(1).end


@pytest.mark.parametrize("spare", [0, 1, 39, 40, SEGMENT - 1])
def test_a_ring_gives_its_newest_records_and_no_note_wherever_it_ends(view, spare):
    for count in range(1, 14):
        records, notes = view(counting(count, 4 * SEGMENT + spare))
        assert (numbers(records), notes) == (list(range(count))[-4:], [])


def test_records_whose_definitions_are_overwritten_give_way_with_no_note(view):
    history = History(800).add(site(), source())
    for number in range(20):
        # Record 15 could be read, with definitions of its own, but 16 could not.
        own = site(number=18) + source(number=19) + record(15, integer(15), site=18, source=19)
        again = entry(FORGET) + site() + source() if number == 17 else b""
        history.add(again, own if number == 15 else record(number, integer(number)))
    records, notes = view(history)
    assert (numbers(records), notes) == ([17, 18, 19], [])


def test_a_cut_file_gives_the_segments_that_are_whole(view):
    data = counting(3).to_bytes()
    for size in (*range(1, 70, 3), *range(70, len(data), 11), HEADER_SIZE + SEGMENT, len(data) - 1):
        records, notes = view(data[:size])
        assert numbers(records) == list(range(max(size - HEADER_SIZE, 0) // SEGMENT))
        assert notes == ["it is cut short" + (", within its header" if size < HEADER_SIZE else "")]


def test_a_cut_ring_still_gives_the_newest_records_from_its_start(view):
    data = counting(6, 4 * SEGMENT + 10).to_bytes()
    records, notes = view(data[: HEADER_SIZE + 3 * SEGMENT + 5])
    assert (numbers(records), notes) == ([2, 4, 5], ["it is cut short"])


@pytest.mark.parametrize("torn", [0, 1, 2])
def test_a_change_to_any_byte_of_a_segment_costs_that_segment_only(view, torn):
    for at in (*range(0, 44, 2), SEGMENT // 2, SEGMENT - 1):
        data = bytearray(counting(3).to_bytes())
        data[HEADER_SIZE + torn * SEGMENT + at] ^= 1
        records, notes = view(bytes(data))
        assert (numbers(records), notes) == ([n for n in range(3) if n != torn], [DAMAGED])


def test_a_record_never_gets_the_site_that_its_id_had_before_a_lost_segment(view):
    history = History().add(site("old {}"), source(), record(0, integer(0)))
    at = HEADER_SIZE + history.end + 50
    history.add(entry(FORGET), site("new {}"), source()).add(record(1, integer(1)))
    data = bytearray(history.to_bytes())
    data[at] ^= 1
    records, notes = view(bytes(data))
    assert (messages(records), notes) == (["old 0"], [DAMAGED])


def test_each_writer_has_ids_of_its_own(view):
    history = History().add(site("a"), source(1)).add(site("b"), source(2), writer=2)
    history.add(record(0)).add(record(1), writer=2).add(entry(FORGET), record(2))
    records, _ = view(history.add(record(3), writer=2))
    assert [(r["message"], r["pid"]) for r in records] == [("a", 1), ("b", 2), ("b", 2)]


@pytest.mark.parametrize("at", [0, 23, 24, 32, 40, 48, 56])
def test_without_a_sound_header_the_segments_are_found_in_order(view, at):
    data = bytearray(counting(10, 4 * SEGMENT + 10).to_bytes())
    data[at] ^= 0x40
    records, notes = view(bytes(data))
    assert numbers(records) == [6, 7, 8, 9]
    assert notes == ["its header is damaged, so it was searched for records"]


def test_a_later_version_is_named_and_read_as_far_as_it_is_alike(view):
    records, (note,) = view(counting(2).to_bytes(version=2))
    assert numbers(records) == [0, 1]
    assert note.startswith("it is a history of version 2, from a later release. Upgrade")


@pytest.mark.parametrize(
    "data", [b"ls\ncd ..\n", random.Random(0).randbytes(100_000), b"\xf5SEG" * 100_000], ids=len
)
def test_a_foreign_file_is_named(view, data):
    assert view(data) == ([], ["it is no history of hybridlog's"])


def test_a_terabyte_that_a_header_promises_is_not_searched(tmp_path):
    history = counting(1, 1 << 41)
    history.end = 1 << 40
    with history.save(tmp_path).open("r+b") as file:
        file.truncate(1 << 40)
    result = hybridlog("view", tmp_path / "rank0.history")
    assert result.lines == ["[0] DEBUG ops op.cpp:8 0"]
    assert DAMAGED in result.err


def test_segments_within_segments_take_no_quadratic_time(view):
    history = counting(1)
    for position in range(SEGMENT, 8 << 20, 40):
        history.ring += b"\xf5SEG" + struct.pack("<I4Q", 4 << 20, 0, position, 1, 0)
    history.end = len(history.ring)
    records, notes = view(history)
    assert (numbers(records), notes) == ([0], [DAMAGED])


def test_a_gzipped_or_renamed_history_reads_alike(view):
    data = counting(1000, 300 * SEGMENT + 10).to_bytes()
    for name in ("rank0.history.gz", "saved"):
        records, notes = view(gzip.compress(data), name)
        assert (numbers(records), notes) == (list(range(700, 1000)), [])


def test_a_cut_gzip_file_gives_its_start(view):
    packed = gzip.compress(counting(300).to_bytes())
    records, notes = view(packed[: len(packed) // 2], "rank0.history.gz")
    assert numbers(records)[:100] == list(range(100))
    assert "Compressed file ended before the end-of-stream marker was reached" in notes


def one(view, *values, pattern="", **facts):
    (only,), notes = view(History().add(site(pattern), source(**facts), record(0, *values)))
    assert notes == []
    return only


@pytest.mark.parametrize(
    "raw",
    ['1,"message":"forged"', '1}\n{"time":"', "[1,", '"\\', '"\n"', "01", "1.", "NaN", "", "{1:2}"],
)
def test_a_json_value_that_is_none_is_shown_as_text(view, raw):
    shown = one(view, field("f", text(raw, JSON)), context=field("c", text(raw, JSON)))
    assert (shown["message"], shown["f"], shown["c"]) == ("", raw, raw)


def test_a_json_value_is_kept_unless_it_is_nested_too_deep(view):
    value = {"a": [1, -0.5, 1e-07, None, True, 'é"\\\n', {}], "b": []}
    raw, deep = json.dumps(value, separators=(",", ":")), "[" * 100_000 + "]" * 100_000
    shown = one(view, field("f", text(raw, JSON)), field("deep", text(deep, JSON)))
    assert (shown["f"], shown["deep"]) == (value, deep)


def test_hostile_text_stays_text(view, tmp_path):
    hostile = b'\xff"\x1b[2J\n2026'
    values = (text(hostile), field(hostile, integer(1)), field("time", integer(2)))
    shown = one(view, *values, pattern="{}", host=hostile)
    spelled = hostile.decode(errors="backslashreplace")
    assert (shown["message"], shown["host"], shown[spelled]) == (spelled, spelled, 1)
    assert (shown["time"], shown["time_"]) == ("2026-03-01T09:30:00.000000+00:00", 2)
    out = hybridlog("view", tmp_path / "rank0.history").out
    assert "\x1b" not in out
    assert "\n2026" not in out


def test_an_address_is_never_followed_and_a_count_never_believed(view):
    shown = one(view, integer(8, LOGGER), struct.pack("<BI", RANGE, 2**32 - 1), pattern="{:x} {}")
    assert shown["message"] == "{:x} {} [format error: the value is of no known kind; values: ]"


@pytest.mark.parametrize(
    ("bits", "patterns"),
    [
        (64, (0xC000_A << 60, 0x7FFF_8 << 60, 0x7FFF_C << 60, 0, 0x73E6_8 << 60)),
        (113, (0xC000_4 << 108, 0x7FFF << 112, 0x7FFF_8 << 108, 0, 0x73E6 << 112)),
    ],
)
def test_long_doubles_of_either_architecture_are_read(view, bits, patterns):
    values = [bytes([LONG_DOUBLE]) + pattern.to_bytes(16, "little") for pattern in patterns]
    in_range = struct.pack("<BI", RANGE, 1) + values[0]
    facts = {"mantissa_bits": bits, "context": field("c", values[0])}
    shown = one(view, *values, in_range, pattern="{} {} {} {} {:.3e} {}", **facts)
    assert (shown["message"], shown["c"]) == ("-2.5 inf nan 0 6.103e+3999 [-2.5]", -2.5)


@pytest.mark.parametrize(
    "bad", [entry(1, b"\x10\0\0\0junk"), entry(2), entry(7), entry(16), struct.pack("<II", 0, 16)]
)
def test_a_malformed_entry_is_skipped(view, bad):
    history = counting(1).add(bad).add(site(), source(), record(1, integer(1)))
    records, notes = view(history)
    assert (numbers(records), notes) == ([0, 1], ["skipped entries that are malformed"])


MANY_FIELDS = b"".join(field(f"k{number}", integer(0)) for number in range(50_000))
BOMBS = {
    "padding": (site("{0:10000}" * 20), source(), record(1, integer(0)) * 2_000),
    "discarded": (site("{0:10000}" * 100 + "{"), source(), record(1, integer(0)) * 2_000),
    "no output": (site("{0:.0}" * 100_000), source(), record(1, text("x" * 1_000_000))),
    "fields": (site(""), source(context=MANY_FIELDS), record(1, MANY_FIELDS)),
}


@pytest.mark.extended
@pytest.mark.parametrize("name", BOMBS)
def test_reading_stops_at_records_that_expand_without_measure(tmp_path, name):
    path = counting(1).add(*BOMBS[name]).save(tmp_path)
    result = hybridlog("view", path, "--grep", "^0$")
    assert result.lines == ["[0] DEBUG ops op.cpp:8 0"]
    assert "stopped at records that expand to over a thousand times their size" in result.err


def test_a_record_too_long_for_a_line_is_skipped(view):
    huge = record(1, text("\0" * (2 << 20)), text(""), text(""))
    records, notes = view(counting(1).add(site(None), huge).add(site(), record(2, integer(2))))
    assert (numbers(records), notes) == ([0, 2], ["skipped records of over 8 MiB"])


@pytest.mark.extended
def test_a_thousand_histories_are_merged_with_few_descriptors_and_little_memory(tmp_path):
    """Each has full segments, and a new context for each record, which no reader can keep."""
    history = History().add(site("step {} {:.0}"))
    for start in range(0, 120, 40):
        entries = (
            source(number=100 + n, context=field("c", text("c" * 700)))
            + record(n, integer(n), text(bytes(600)), source=100 + n)
            for n in range(start, start + 40)
        )
        history.add(*entries)
    first = history.save(tmp_path)
    for rank in range(1, 1024):
        (tmp_path / f"rank{rank}.history").hardlink_to(first)
    code = (
        "import resource, sys; from hybridlog.__main__ import main\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)); main(sys.argv[1:])\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    *lines, peak = run(
        [sys.executable, "-c", code, "view", "--history", tmp_path]
    ).stdout.splitlines()
    assert [line.split()[1:7:5] for line in lines] == [["[0-1023]", str(n)] for n in range(120)]
    assert int(peak) < 300_000


def test_with_too_many_sites_for_its_share_of_memory_the_unused_go_and_a_note_says_so(tmp_path):
    history = History().add(site("in use"), site("unused", 18), source())
    for number in range(100, 140):
        history.add(site("x" * 20_000, number), record(0))
    first = history.add(record(1, site=18)).save(tmp_path)
    for rank in range(1, 128):
        (tmp_path / f"rank{rank}.history").hardlink_to(first)
    result = hybridlog("view", tmp_path, "--history")
    assert result.lines == ["[0-127] DEBUG ops op.cpp:8 in use"] * 40
    assert "skipped records to save memory. Read fewer ranks at once, with --rank" in result.err
    assert hybridlog("view", tmp_path, "--history", "--rank", 5).lines[-1].endswith("unused")
