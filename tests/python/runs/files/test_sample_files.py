"""`rank<N>.samples` that are not as one process wrote them."""

from run_files import hybridlog, place, report_json
from simulator.slow_jobs import SlowJob


def test_a_later_version_gets_its_note_whatever_its_other_lines_hold(tmp_path):
    path = SlowJob(ranks=1, seconds=1).run().write(tmp_path) / "rank0.samples"
    path.write_text('\n{"id":"1","version":2}\n{"id":"1","from":5,"packed":"AAAA"}\n')
    assert "its version is 2. Upgrade hybridlog." in hybridlog("report", tmp_path).err


def test_samples_do_not_get_the_meanings_of_a_later_file_that_was_joined_on(tmp_path):
    path = SlowJob(ranks=2, fault="line", delay=1).run().write(tmp_path) / "rank1.samples"
    lines = path.read_text().splitlines(keepends=True)
    head = "".join(line for line in lines if '"at"' not in line)
    # In the older file, the same keys stood for other places.
    older = "".join(lines[:-3]).replace("augment", "other")
    path.write_text(older + head + "".join(lines[-3:]))
    (cause,) = report_json(tmp_path)["pace"]["causes"]
    assert (place(cause), cause["seconds"] < 8) == ("data.py:60 augment", True)
    assert f"{path}: skipped samples that are damaged" in hybridlog("report", tmp_path).err
