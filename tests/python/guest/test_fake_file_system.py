"""Logging works under pyfakefs, and never mistakes a fake descriptor for a real one."""

import json
import os

import pytest
from process_life import program

# pyfakefs numbers its descriptors from 3 too, so a confusion would land in one of these files.
START = """
import json
from pyfakefs.fake_filesystem_unittest import Patcher

os.mkdir("bystanders")
bystanders = [os.open(f"bystanders/{i}", os.O_WRONLY | os.O_CREAT) for i in range(8)]
here = os.getcwd()

def log_in_both_languages():
    logging.getLogger("probe").info("python")
    probe.info(b"native")
    probe.info_on_thread(b"worker")
    assert hybridlog.flush()
"""
LINES = ["python", "native", "worker"]

FIRST_RECORD = "logging.root.makeRecord('', 0, '', 0, '', (), None)\n"
USED_BEFORE = FIRST_RECORD + "hybridlog.FileHandler, hybridlog.setup\n"

with_first_use = pytest.mark.parametrize("earlier", ["", USED_BEFORE], ids=["inside", "before"])


def bytes_in_bystanders(folder):
    return b"".join(path.read_bytes() for path in (folder / "bystanders").iterdir())


@pytest.mark.extended
@pytest.mark.parametrize("earlier", ["", FIRST_RECORD], ids=["first_record", "later_record"])
@pytest.mark.parametrize("set_up", ["logging.basicConfig", "hybridlog.setup"])
def test_console_shows_both_languages(script, set_up, earlier):
    code = f"""
        with Patcher():
            {set_up}(level="INFO", format="%(message)s")
            log_in_both_languages()
        log_in_both_languages()
    """
    assert script(program(START, earlier, code), timeout=60).stderr.splitlines() == LINES * 2


def test_real_file_that_was_opened_earlier_goes_on(script, tmp_path):
    code = """
        handler = hybridlog.FileHandler("real.log")
        logging.basicConfig(level="INFO", format="%(message)s", handlers=[handler])
        with Patcher():
            log_in_both_languages()
    """
    script(program(START, code), timeout=60)
    assert (tmp_path / "real.log").read_text().splitlines() == LINES


@with_first_use
def test_file_handler_writes_to_the_fake_file_only(script, tmp_path, earlier):
    code = """
        with Patcher() as patcher:
            patcher.fs.create_dir(here)
            handler = hybridlog.FileHandler(f"{here}/fake.log")
            logging.basicConfig(level="INFO", format="%(message)s", handlers=[handler])
            log_in_both_languages()
            logging.root.removeHandler(handler)
            handler.close()
            with open(f"{here}/fake.log") as file:
                lines = file.read().splitlines()
        for descriptor in bystanders:
            os.fstat(descriptor)  # none was closed
        print(json.dumps(lines))
    """
    result = script(program(START, earlier, code), timeout=60)
    assert json.loads(result.stdout) == LINES
    assert result.stderr == ""
    assert bytes_in_bystanders(tmp_path) == b""
    assert sorted(os.listdir(tmp_path)) == ["bystanders", "main.py"]


@pytest.mark.extended
@with_first_use
def test_real_files_work_afterwards(script, tmp_path, earlier):
    code = """
        with Patcher():
            hybridlog.FileHandler("fake.log").close()
            hybridlog.setup()
        hybridlog.setup(log_dir="logs", format="%(message)s")
        logging.root.addHandler(hybridlog.FileHandler("real.log"))
        log_in_both_languages()
        assert probe.size_after_native_flush(b"real.log") == len("python native worker measured ")
    """
    script(program(START, earlier, code), timeout=60)
    assert (tmp_path / "real.log").read_text().splitlines() == [*LINES, "measured"]
    assert (tmp_path / "logs/rank0.log").read_text().splitlines()[1:-1] == [*LINES, "measured"]
    assert bytes_in_bystanders(tmp_path) == b""
    assert not (tmp_path / "fake.log").exists()
