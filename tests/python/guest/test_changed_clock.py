"""Tools that move the clock or the time zone have the effect that they have on `logging`."""

import time

import pytest
from harness import extended_except
from process_life import program

HANDLERS = ["logging.FileHandler", "hybridlog.FileHandler"]

# Both stand at 2001-09-09 01:46:40 UTC.
TRAVELS = {
    "time_machine": "import time_machine\ntravel = time_machine.travel(1e9, tick=False)\n",
    "freezegun": "import freezegun\ntravel = freezegun.freeze_time('2001-09-09 01:46:40')\n",
}


def rows(folder):
    return [line.split("|") for line in (folder / "out.log").read_text().splitlines()]


@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize("tool", extended_except(TRAVELS, "time_machine"))
def test_python_records_travel_and_native_ones_keep_the_real_clock(script, tmp_path, tool, handler):
    code = f"""
        layout = "%(message)s|%(created)d|%(asctime)s"
        logging.basicConfig(level="INFO", format=layout, handlers=[{handler}("out.log")])
        for _ in range(3):
            logging.info("before")
        with travel:
            for _ in range(3):
                logging.info("travelled")
            probe.info(b"native")
        logging.info("after")
    """
    start = int(time.time())
    script(program(TRAVELS[tool], code), env={"TZ": "UTC"}, timeout=60)
    found = rows(tmp_path)
    assert found[3:6] == [["travelled", "1000000000", "2001-09-09 01:46:40,000"]] * 3
    real = found[:3] + found[6:]
    assert [text for text, *_ in real] == ["before"] * 3 + ["native", "after"]
    assert all(start <= int(created) <= time.time() for _, created, _ in real)


@pytest.mark.extended
@pytest.mark.parametrize("finish", ["assert hybridlog.flush(5)", "os._exit(0)"])
@pytest.mark.parametrize("handler", HANDLERS)
def test_frozen_clock_does_not_cut_a_wait_short(script, tmp_path, handler, finish):
    code = f"""
        import freezegun
        logging.basicConfig(level="INFO", format="%(message)s", handlers=[{handler}("out.log")])
        with freezegun.freeze_time("1970-01-01"):
            probe.info_on_thread(b"worker")
            {finish}
            assert open("out.log").read() == "worker\\n"
    """
    assert script(code, timeout=60).stderr == ""
    assert rows(tmp_path) == [["worker"]]


@pytest.mark.extended
@pytest.mark.parametrize("day", ["1970-01-01", "2100-01-01"])
def test_frozen_clock_does_not_make_a_timeout_endless(script, day):
    code = f"""
        import freezegun, threading
        release = threading.Event()
        logging.getLogger("probe").addFilter(lambda record: release.wait())
        logging.basicConfig(level="INFO", format="%(message)s")
        with freezegun.freeze_time({day!r}):
            probe.info_on_thread(b"worker")
            print(hybridlog.flush(0.2))
            release.set()
            print(hybridlog.flush(5))
    """
    assert script(code, timeout=30).stdout.split() == ["False", "True"]


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M:%S %z %Z"])
@pytest.mark.parametrize("first", ["logging.info('python')", "probe.info(b'native')"])
def test_new_time_zone_is_followed_within_a_second(script, tmp_path, first, date_format):
    code = f"""
        logging.basicConfig(
            level="INFO",
            format="%(message)s|%(asctime)s",
            datefmt={date_format!r},
            handlers=[hybridlog.FileHandler("out.log"), logging.FileHandler("standard.log")],
        )

        def log():
            {first}
            logging.info("python")
            probe.info_on_thread(b"worker")
            hybridlog.flush()

        log()
        os.environ["TZ"] = "EAST-5:30"
        time.tzset()
        time.sleep(1)
        log()
    """
    script(code, env={"TZ": "WEST+8"}, timeout=30)
    assert len(rows(tmp_path)) == 6
    assert (tmp_path / "out.log").read_text() == (tmp_path / "standard.log").read_text()


def test_freezegun_imports_nothing_by_its_look_at_every_name(script):
    code = (
        TRAVELS["freezegun"] + "with travel: print({'torch', 'hybridlog.mllog'} & {*sys.modules})"
    )
    assert script(code).stdout == "set()\n"
