"""Costs stay in proportion: to a fast stream, to very many loggers, and when memory is short.

They are compared in processor time, on which other programs have little effect.
"""

import json

import pytest
from harness import SOURCES, build_library, run_script
from process_life import program


@pytest.fixture(scope="module")
def heavy_path(tmp_path_factory):
    output = tmp_path_factory.mktemp("heavy") / "heavy.so"
    return build_library(SOURCES / "heavy_use.cpp", output, "-O2")


@pytest.fixture
def heavily(script, heavy_path):
    """`script`, with sources/heavy_use.cpp as `heavy` and `free_heavy`; returns its JSON output."""
    start = f"""
        import json
        heavy, free_heavy = ctypes.PyDLL({str(heavy_path)!r}), ctypes.CDLL({str(heavy_path)!r})

        def cost(work):
            start = time.process_time()
            work()
            return time.process_time() - start
    """
    return lambda code: json.loads(script(program(start, code)).stdout)


@pytest.mark.extended
@pytest.mark.parametrize("library", ["heavy", "free_heavy"], ids=["gil_held", "gil_released"])
def test_one_filtered_record_does_not_send_the_rest_of_a_stream_through_python(
    heavily, tmp_path, library
):
    count = 500_000
    code = f"""
        handler = hybridlog.FileHandler("out.log")
        logging.basicConfig(level="INFO", format="%(message)s", handlers=[handler])
        filtered = []
        logging.getLogger("other").addFilter(lambda record: not filtered.append(record.msg))
        costs = [
            cost(lambda: ({library}.stream({count}, odd_one), hybridlog.flush()))
            for odd_one in (-1, 1000)
        ]
        print(json.dumps([*costs, filtered, hybridlog.stats().dropped]))
    """
    without, with_one, filtered, dropped = heavily(code)
    assert (filtered, dropped) == (["1000"], 0)
    is_in_order = (tmp_path / "out.log").read_text() == "".join(f"{i}\n" for i in range(count)) * 2
    assert is_in_order
    # Making a LogRecord of each would cost many times as much.
    assert with_one < 3 * without + 0.2


def test_half_a_million_native_logger_names_take_linear_time(heavily):
    code = """
        costs = [cost(lambda: heavy.make_loggers(i * 25_000, 25_000)) for i in range(20)]
        logging.basicConfig(filename="out.log", format="%(name)s %(message)s")
        logging.getLogger("request499999").setLevel("INFO")
        probe.info_to(b"request499998", b"hidden")
        probe.info_to(b"request499999", b"shown")
        assert open("out.log").read() == "request499999 shown\\n"
        print(json.dumps(costs))
    """
    costs = heavily(code)
    # The least of several, since a table that grows pays for it in one of them.
    assert min(costs[-4:]) < 4 * min(costs[:2]) + 0.02


@pytest.mark.extended
@pytest.mark.no_asan
@pytest.mark.parametrize("name", ["request{i}", "app.part{i % 100}.request{i}"])
def test_50000_python_loggers_cost_little_more_than_without_us(tmp_path, name):
    def cost(imports):
        code = f"""
            import {imports}
            start = time.process_time()
            for i in range(50_000):
                logging.getLogger(f"{name}")
            print(time.process_time() - start)
        """
        return float(run_script(tmp_path, code).stdout)

    rounds = [(cost("logging, time"), cost("logging, time, hybridlog")) for _ in range(2)]
    without, with_us = map(min, zip(*rounds, strict=True))
    assert with_us < 3 * without  # twice is promised; the rest is for a noisy machine


BURSTS = {
    "main_thread": "heavy.burst(160_000)",
    "new_threads": "assert heavy.burst_on_new_threads(16, 10_000) == 16",
    "new_threads_once_it_is_full": (
        "assert [heavy.burst_on_new_threads(*size) for size in [(1, 144_000), (16, 1000)]] "
        "== [1, 16]"
    ),
}


@pytest.mark.extended
@pytest.mark.no_asan
@pytest.mark.parametrize("earlier", [0, 1], ids=["first_records", "later_records"])
@pytest.mark.parametrize("burst", BURSTS)
def test_burst_with_little_address_space_left_is_dropped_and_counted(heavily, burst, earlier):
    code = f"""
        import resource

        class Counting(logging.Handler):
            count = 0

            def handle(self, record):
                Counting.count += record.name == "probe"

        logging.basicConfig(handlers=[Counting()], level="INFO")
        sys.setswitchinterval(600)  # nothing is handled during the burst
        heavy.burst({earlier})
        hybridlog.flush()
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 40 * 2**20,) * 2)
        {BURSTS[burst]}
        assert hybridlog.flush()
        room = bytearray(4 * 2**20)
        handled = Counting.count
        probe.info(b"calm again")
        assert hybridlog.flush() and Counting.count == handled + 1
        print(json.dumps([*hybridlog.stats(), Counting.count]))
    """
    logged, delivered, dropped, handled = heavily(code)
    assert logged == earlier + 160_000 + 1 == delivered + dropped
    assert delivered == handled
    assert dropped > 0
