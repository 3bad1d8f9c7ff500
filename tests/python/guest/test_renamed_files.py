"""When logrotate moves a file aside, lines go to the file that then has its name."""

import json

import pytest
from process_life import program

ROTATIONS = {
    "renamed": "os.rename(name, name + '.old')",
    "replaced_by_an_empty_file": "os.rename(name, name + '.old'); open(name, 'x').close()",
}

START = """
hybridlog.setup(log_dir=".", format="%(message)s")
logging.root.addHandler(hybridlog.FileHandler("plain.log"))
logging.root.addHandler(hybridlog.FileHandler("limited.log", max_bytes=10**9, backup_count=1))
"""
FILES = ["rank0.log", "rank0.jsonl", "plain.log", "limited.log"]


def counted(path):
    """The messages that begin with `tick`."""
    lines = path.read_text().splitlines() if path.exists() else []
    if ".jsonl" in path.name:
        lines = [json.loads(line)["message"] for line in lines]
    return [line for line in lines if line.startswith("tick")]


@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize(
    "log",
    ["logging.info(text)", "probe.info(text.encode())", "probe.info_on_thread(text.encode())"],
    ids=["python", "native", "worker"],
)
def test_line_logged_a_second_later_is_in_the_new_file(script, tmp_path, rotation, log):
    code = f"""
        def log(text):
            {log}
            hybridlog.flush()

        log("tick before")
        for name in {FILES}:
            {ROTATIONS[rotation]}
        time.sleep(1)
        log("tick after")
    """
    script(program(START, code), timeout=30)
    found = {name: (counted(tmp_path / f"{name}.old"), counted(tmp_path / name)) for name in FILES}
    assert found == dict.fromkeys(FILES, (["tick before"], ["tick after"]))


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_steady_stream_moves_to_the_new_file_without_losing_a_line(script, tmp_path, rotation):
    code = f"""
        logging.info("started")
        for name in {FILES}:
            {ROTATIONS[rotation]}
        probe.tick(150, 10)  # with the GIL, and never quiet for long
    """
    script(program(START, code), timeout=60)
    for name in FILES:
        old, new = counted(tmp_path / f"{name}.old"), counted(tmp_path / name)
        assert old + new == [f"tick {i}" for i in range(150)]
        assert len(old) <= 100, name


@pytest.mark.parametrize(
    "harm",
    [
        "os.remove(name)",
        "open('new', 'x').close(); os.replace('new', name)",
        "os.rename(name, 'old'); os.remove('old')",
    ],
    ids=["deleted", "replaced", "renamed_and_deleted"],
)
def test_no_line_of_a_flood_goes_to_a_file_that_is_gone(script, tmp_path, harm):
    code = f"""
        for name in {FILES}:
            for _ in range(100):
                probe.info(b"before")
            {harm}
            for number in range(200):
                probe.info(b"tick %d" % number)
    """
    script(program(START, code))
    ticks = [f"tick {number}" for number in range(200)]
    assert [counted(tmp_path / name) for name in FILES] == [ticks * n for n in (4, 3, 2, 1)]


def test_link_that_is_pointed_elsewhere_does_not_take_the_lines_along(script, tmp_path):
    script("""
        os.mkdir("ours"), os.mkdir("theirs"), os.symlink("ours", "latest")
        logging.basicConfig(handlers=[hybridlog.FileHandler("latest/x.log")], format="%(message)s")
        os.unlink("latest"), os.symlink("theirs", "latest")
        time.sleep(0.6)
        probe.warning(b"ours")
    """)
    assert (tmp_path / "ours/x.log").read_text() == "ours\n"
    assert not (tmp_path / "theirs/x.log").exists()
