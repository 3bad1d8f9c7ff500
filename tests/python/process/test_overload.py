"""Memory is capped and given back, every drop is counted, and rest costs nothing."""

import json
import re

import pytest
from harness import SECONDS_WITHHELD, build_library
from process_life import SET_UP, messages, program, with_any_handler, with_our_handlers

MEMORY = """
def megabytes(key):
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    return int(status[key].split()[0]) / 1024

def wait_for_memory_below(limit):
    deadline = time.monotonic() + 30
    while megabytes("RssAnon") >= limit:
        assert time.monotonic() < deadline, (megabytes("RssAnon"), limit)
        time.sleep(0.05)
"""

COUNTING = """
class Counting(logging.Handler):
    count = 0

    def handle(self, record):
        Counting.count += record.name == "probe"

logging.basicConfig(handlers=[Counting()], level="INFO")
"""


def reported_drops(lines):
    found = re.findall(r"dropped (\d+) native records: .*HYBRIDLOG_BUFFER_MB", "\n".join(lines))
    return sum(map(int, found))


@pytest.mark.parametrize("size", [100, 100_000])
def test_flood_of_ten_caps_with_the_gil_held_is_counted_and_reported(troubled, tmp_path, size):
    count = 10 * 2**20 // size
    code = f"trouble.flood({count}, {size}); hybridlog.flush(); print(list(hybridlog.stats()))"
    result = troubled(SET_UP["standard"] + code, env={"HYBRIDLOG_BUFFER_MB": 1})
    logged, delivered, dropped = json.loads(result.stdout)
    lines = messages(tmp_path)
    numbers = [int(line.split()[0]) for line in lines if line.endswith("x")]
    assert logged == count + 1 == delivered + dropped
    assert dropped == reported_drops(lines) > 0
    assert numbers == sorted(set(numbers))
    assert len(numbers) == delivered - 1 > 0
    assert "after the flood" in lines


@with_our_handlers
def test_flood_past_our_handlers_is_counted_and_reported(troubled, tmp_path, handlers):
    code = """
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a pipe would stall, and lose lines too
        while not hybridlog.stats().dropped:
            trouble.flood(20_000, 200)
        hybridlog.flush()
        print(list(hybridlog.stats()))
    """
    result = troubled(program(SET_UP[handlers], code), env={"HYBRIDLOG_BUFFER_MB": 1})
    logged, delivered, dropped = json.loads(result.stdout)
    lines = messages(tmp_path)
    assert logged == delivered + dropped
    assert dropped == reported_drops(lines) > 0
    assert delivered == sum(line.endswith(("x", "after the flood")) for line in lines)


@with_any_handler
def test_drops_are_reported_at_exit_whatever_the_levels(troubled, tmp_path, handlers):
    code = """
        logging.root.setLevel("CRITICAL")
        logging.getLogger("probe").setLevel("INFO")
        logging.getLogger("probe").addFilter(lambda record: True)  # so that Python is needed
        trouble.flood(20_000, 200)
    """
    troubled(program(SET_UP[handlers], code), env={"HYBRIDLOG_BUFFER_MB": 1})
    lines = messages(tmp_path)
    assert reported_drops(lines) == 20_000 - sum(line.endswith("x") for line in lines) > 0


def test_drops_are_reported_unasked_and_logging_then_resumes(troubled, tmp_path):
    code = """
        trouble.flood(20_000, 200)
        while "dropped" not in open("rank0.log").read():
            time.sleep(0.02)
        probe.info(b"calm again")
    """
    troubled(program(SET_UP["standard"], code), env={"HYBRIDLOG_BUFFER_MB": 1}, timeout=60)
    assert "calm again" in messages(tmp_path)


@pytest.mark.parametrize("then", ["pass", "os.fork() or os._exit(0)"])
def test_memory_stays_under_the_cap_and_is_given_back(troubled, then):
    code = f"""
        probe.info(b"first")
        before, peak_before = megabytes("RssAnon"), megabytes("VmHWM")
        trouble.flood(640_000 // 4, 4000)
        assert 32 < megabytes("VmHWM") - peak_before < 64 + 2, megabytes("VmHWM") - peak_before
        {then}
        wait_for_memory_below(before + 3)
    """
    troubled(program(MEMORY, COUNTING, code), env={"HYBRIDLOG_BUFFER_MB": 64})


@pytest.mark.extended
def test_100000_short_threads_all_arrive_and_their_memory_returns(troubled):
    code = """
        free_trouble.log_on_short_threads(100)
        before, mapped_before = megabytes("RssAnon"), megabytes("VmSize")
        free_trouble.log_on_short_threads(100_000)
        hybridlog.flush()
        assert Counting.count == 100_100, hybridlog.stats()
        wait_for_memory_below(before + 3)
        assert megabytes("VmSize") - mapped_before < 500  # each had a signal stack of 128 KiB
    """
    troubled(program(MEMORY, COUNTING, code), env={"MALLOC_ARENA_MAX": 1}, timeout=600)


def test_library_is_unmapped_by_dlclose_with_its_records_pending(script, tmp_path):
    source = tmp_path / "plugin.cpp"
    source.write_text("""
        #include <hybridlog/hybridlog.h>
        template <class T> void say(T i) { LOG_INFO("{} {}", "plugin", i); }
        inline void once() { HYBRIDLOG_ONCE(INFO, "once"); }
        extern "C" void work() { for (int i = 0; i < 100; ++i) say(i); once(); }
    """)
    build_library(source, tmp_path / "plugin.so")
    (tmp_path / "host.cpp").write_text("""
        #include <dlfcn.h>
        extern "C" void use_plugin() {
          void* plugin = dlopen("./plugin.so", RTLD_NOW);
          reinterpret_cast<void (*)()>(dlsym(plugin, "work"))();
          dlclose(plugin);
        }
    """)
    build_library(tmp_path / "host.cpp", tmp_path / "host.so", "-ldl")
    code = """
        logging.basicConfig(level="INFO", format="%(filename)s %(funcName)s %(message)s")
        for _ in range(2):
            ctypes.PyDLL("./host.so").use_plugin()
            assert "plugin.so" not in open("/proc/self/maps").read()
    """
    lines = [*(f"plugin.cpp say plugin {i}" for i in range(100)), "plugin.cpp once once"]
    assert script(code).stderr.splitlines() == lines * 2


@pytest.mark.parametrize(
    "set_up", [SET_UP["standard"], "hybridlog.setup()\n", "hybridlog.setup(buffered=True)\n"]
)
def test_idle_process_has_no_wake_ups_from_a_second_after_its_last_line(script, set_up):
    code = """
        import threading

        def our_threads():
            programs = {str(thread.native_id) for thread in threading.enumerate()}
            return set(os.listdir("/proc/self/task")) - programs

        def log_and_stay():
            probe.info(b"one")
            logged.set()
            time.sleep(600)

        def switches():
            return {
                thread: [row for row in open(f"/proc/self/task/{thread}/status") if "ctxt" in row]
                for thread in our_threads()
            }

        assert our_threads() == set()
        logged = threading.Event()
        threading.Thread(target=log_and_stay, daemon=True).start()
        logged.wait()
        assert hybridlog.flush(timeout=60)
        start = time.monotonic()
        withheld_before = seconds_withheld("self", our_threads())

        def has_had(seconds):
            elapsed = time.monotonic() - start
            if any(state_of("self", thread) != "S" for thread in our_threads()):
                return False  # it may be in a wait that is not counted yet
            return elapsed - (seconds_withheld("self", our_threads()) - withheld_before) >= seconds

        while not has_had(1.1):  # the second, and the turn in which a thread sees that it is over
            time.sleep(0.01)
        before = switches()
        time.sleep(2)
        assert before and switches() == before
    """
    script(program(SECONDS_WITHHELD, set_up, code))


def test_width_or_precision_past_the_limit_is_named(troubled, tmp_path):
    code = """
        for sizes in [(10_000, 1), (10_001, 1), (1, 2**31 - 1)]:
            trouble.log_with_sizes(*sizes)
    """
    troubled(program(SET_UP["standard"], code))
    widest, too_wide, too_precise = messages(tmp_path)
    assert widest == "1.5".rjust(10_000)
    assert "the width is past the limit of 10000; values: 1.5, 10001, 1" in too_wide
    assert "the precision is past the limit of 10000" in too_precise


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HYBRIDLOG_BUFFER_MB", "0"),
        ("HYBRIDLOG_BUFFER_MB", "1G"),
        ("HYBRIDLOG_BUFFER_MB", "99999999999999999999"),
        ("HYBRIDLOG_SIGNALS", "off"),
        ("HYBRIDLOG_BUFFERED", "yes"),
        ("HYBRIDLOG_SYNC", "2"),
        ("HYBRIDLOG_HISTORY", "probe=LOUD"),
        ("HYBRIDLOG_LEVEL", "probe=LOUD"),
        ("HYBRIDLOG_CONSOLE_RANKS", "first"),
    ],
)
def test_bad_variable_is_named_once_and_ignored(script, name, value):
    result = script("hybridlog.setup(); probe.info(b'still works')", env={name: value})
    assert result.stderr.count(f"ignoring {name}='{value}': expected") == 1
    assert "still works" in result.stderr
