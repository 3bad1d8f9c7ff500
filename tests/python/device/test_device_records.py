"""A kernel's record arrives as any native record does. Host threads stand in for the GPU."""

import json
import sys

import pytest
from harness import ROOT, SOURCES, build_flags, run, run_script

SOURCE = SOURCES / "simulated_kernels.cpp"
LINE = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if '"kernel {}"' in text)
GRID = [(f"kernel {(block * 3) + lane}", 2, block, lane) for block in (0, 1) for lane in (0, 1, 2)]

PRINT = "logging.basicConfig(level='INFO', stream=sys.stdout, format='%(name)s %(message)s')\n"


def lines_from(level, number, name="kernels"):
    levels = ["trace", "debug", "info", "warning", "error", "critical"]
    return [f"{name} {word} {number}" for word in levels[levels.index(level) :]]


def test_a_standard_handler_gets_the_place_the_rank_and_the_fields(on_gpu):
    code = """
        import json

        class Show(logging.Handler):
            def emit(self, record):
                print(json.dumps(vars(record) | {"message": record.getMessage()}))

        logging.basicConfig(level="INFO", handlers=[Show()])
        hybridlog.set_context(step=7)
        gpu.use_device(2)
        print(time.time())
        gpu.launch_grid(2, 3)
        hybridlog.flush()
        print(time.time())
    """
    before, *records, after = map(json.loads, on_gpu(code, env={"RANK": 3}).stdout.splitlines())
    assert sorted((r["message"], r["device"], r["block"], r["lane"]) for r in records) == GRID
    shared = {"name": "kernels", "levelno": 20, "pathname": str(SOURCE), "lineno": LINE}
    shared |= {"funcName": "count", "threadName": "cuda:2", "rank": 3, "step": 7}
    for record in records:
        assert {key: record[key] for key in shared} == shared
        assert before - 0.01 <= record["created"] <= after + 0.01


@pytest.mark.extended
@pytest.mark.parametrize("where", ["file", "buffered file", "history"])
def test_our_files_and_the_history_get_them_too(on_gpu, tmp_path, where):
    options = {
        "file": "",
        "buffered file": "buffered=True",
        "history": "level='WARNING', history='kernels=DEBUG'",
    }
    code = f"hybridlog.setup(log_dir='logs', {options[where]})\n"
    on_gpu(code, "gpu.use_device(2); gpu.launch_grid(2, 3)", env={"RANK": 3})

    def view(*flags):
        command = [sys.executable, "-m", "hybridlog", "view", "--json", *flags, "logs"]
        records = map(json.loads, run(command, cwd=tmp_path).stdout.splitlines())
        return [record for record in records if record["logger"] == "kernels"]

    if where == "history":
        assert view() == []
    records = view("--history") if where == "history" else view()
    assert sorted((r["message"], r["device"], r["block"], r["lane"]) for r in records) == GRID
    assert {(r["file"], r["line"], r["rank"]) for r in records} == {(str(SOURCE), LINE, 3)}


def test_arguments_print_as_on_the_host(on_gpu):
    lines = on_gpu(PRINT, "gpu.launch_each_kind()").stdout.splitlines()
    on_device, on_host = lines[::2], lines[1::2]
    assert on_device == on_host
    assert on_device.pop(6).endswith(" 0x0")
    assert [line.removeprefix("kernels ") for line in on_device] == [
        "no arguments, and {braces}",
        "true c -8 3",
        "-9223372036854775808 18446744073709551615",
        "0.1 0.1 nan -inf",
        "0x00ff    3.142 1.000000e-300",
        "2 1 2",
        "(4294967295, 2, 3) then 7",
        "Größe 1 100%s",
        "0123456789012345",
    ]


def test_a_launch_has_its_loggers_level_and_a_call_that_is_off_evaluates_nothing(on_gpu):
    code = """
        gpu.launch_each_level(b"ops.attention", 1)
        assert gpu.evaluations_at_debug() == 0
        logging.getLogger("ops").setLevel(5)
        gpu.launch_each_level(b"ops.attention", 2)
        assert gpu.evaluations_at_debug() == 1
        logging.getLogger("ops.attention").setLevel(31)
        gpu.launch_each_level(b"ops.attention", 3)
        logging.disable()
        gpu.launch_each_level(b"ops.attention", 4)
    """
    assert on_gpu(PRINT, code).stdout.splitlines() == [
        *lines_from("info", 1, "ops.attention"),
        *lines_from("trace", 2, "ops.attention"),
        *lines_from("error", 3, "ops.attention"),
    ]


def test_a_replay_keeps_the_level_of_its_capture_and_the_host_filters_again(on_gpu):
    code = """
        gpu.replay_each_level(0)  # a handle that was never set
        gpu.capture()
        for number, level in enumerate(["DEBUG", "ERROR", "INFO"], 1):
            logging.getLogger("kernels").setLevel(level)
            gpu.replay_each_level(number)
        hybridlog.flush()
        assert hybridlog.stats().dropped == 0
    """
    expected = [*lines_from("info", 1), *lines_from("error", 2), *lines_from("info", 3)]
    assert on_gpu(PRINT, code).stdout.splitlines() == expected


def test_a_higher_level_spares_finished_lines_behind_a_thread_that_has_not_begun(on_gpu):
    code = """
        gpu.capture()
        for number in range(20):
            logging.root.setLevel("INFO")
            gpu.replay_and_stop_after(6)
            gpu.replay_count(number, number + 1)
            logging.root.setLevel("ERROR")
    """
    lines = on_gpu(PRINT, code).stdout.splitlines()
    assert [line for line in lines if line.startswith("kernels")] == [
        f"kernels kernel {number}" for number in range(20)
    ]


def test_a_higher_level_spares_finished_lines_while_the_disk_hangs(on_gpu, hanging_calls_path):
    code = f"""
        system = ctypes.PyDLL({str(hanging_calls_path)!r})
        logger = logging.getLogger("kernels")
        logger.addHandler(hybridlog.FileHandler("slow.log"))
        logger.setLevel("INFO")
        gpu.capture()
        system.hang_writes_to(b"slow.log")
        gpu.replay_count(0, 1)
        while not system.stuck_writes():
            time.sleep(0.005)
        gpu.replay_count(1, 100)
        logger.setLevel("WARNING")
        system.release_writes()
        assert hybridlog.flush()
        gpu.replay_count(100, 200)
        assert hybridlog.flush()
        print(open("slow.log").read(), end="")
    """
    lines = on_gpu(code, env={"LD_PRELOAD": hanging_calls_path}).stdout.splitlines()
    assert lines == [f"kernel {number}" for number in range(100)]


@pytest.mark.parametrize("pause", [0, 50], ids=["at once", "found half written"])
def test_a_replay_has_its_own_time_and_not_that_of_its_capture(on_gpu, pause):
    code = f"""
        logging.basicConfig(level="INFO", stream=sys.stdout, format="%(created)f")
        gpu.capture()
        time.sleep(0.1)
        print(time.time())
        time.sleep(0.1)
        hybridlog.flush()  # a look at the buffer, however busy the machine is
        gpu.replay_with_a_pause({pause})
        hybridlog.flush()
        print(time.time())
    """
    before, created, after = map(float, on_gpu(code).stdout.split())
    assert before < created < after + 0.01


def test_a_python_line_after_the_kernel_stands_after_its_lines(on_gpu):
    code = """
        gpu.capture()
        for number in range(200):
            gpu.replay_count(number, number + 1)
            logging.info("after %d", number)
    """
    pairs = [(f"kernels kernel {number}", f"root after {number}") for number in range(200)]
    assert on_gpu(PRINT, code).stdout.splitlines() == [line for pair in pairs for line in pair]


def test_each_record_of_a_flood_arrives_or_is_counted(on_gpu, tmp_path):
    code = """
        hybridlog.setup(log_dir=".", format="%(message)s", console_ranks=[])
        gpu.launch_grid(100, 1000)
        hybridlog.flush()
        print(hybridlog.stats().dropped)
    """
    dropped = int(on_gpu(code).stdout)
    lines = (tmp_path / "rank0.log").read_text().splitlines()
    arrived = [line for line in lines if line.startswith("kernel ")]
    assert len(set(arrived)) == len(arrived) == 100_000 - dropped
    assert sum(int(line.split()[1]) for line in lines if line.startswith("dropped ")) == dropped


@pytest.mark.extended
@pytest.mark.parametrize("call", ["cudaHostRegister", "cudaMalloc", "cudaStreamSynchronize"])
def test_a_device_that_cannot_be_set_up_is_told_of_once_and_tried_again(on_gpu, call):
    code = f"""
        gpu.make_call_fail({call.encode()})
        gpu.launch_grid(1, 1)
        time.sleep(1.05)
        gpu.launch_grid(1, 1)
        assert not gpu.has_error()
        gpu.make_call_fail(b"")
        time.sleep(1.05)
        gpu.launch_grid(1, 1)
    """
    assert on_gpu(PRINT, code).stdout.splitlines() == [
        "hybridlog kernels on cuda:0 cannot log: cudaErrorMemoryAllocation",
        "kernels kernel 0",
    ]


def test_the_first_handle_leaves_a_capture_and_the_programs_error_alone(on_gpu):
    code = """
        gpu.leave_error()
        gpu.begin_capture()
        gpu.launch_grid(1, 1)
        assert gpu.is_capture_intact() and gpu.has_error()
    """
    assert on_gpu(PRINT, code).stdout == "kernels kernel 0\n"


def test_a_new_handle_works_after_a_reset_of_the_device(on_gpu):
    code = "gpu.launch_grid(1, 1); gpu.reset_device(); gpu.launch_grid(1, 2)"
    assert on_gpu(PRINT, code).stdout.split()[2::3] == ["0", "0", "1"]


@pytest.mark.extended
def test_an_optional_library_logs_once_there_is_a_core(tmp_path):
    flags = ("-DHYBRIDLOG_OPTIONAL", f"-I{ROOT}/tests/simulated_gpu", *build_flags("--cflags"))
    run(["c++", "-shared", "-fPIC", "-pthread", *flags, SOURCE, "-o", "gpu.so"], cwd=tmp_path)
    code = f"""
        import ctypes, logging, sys
        gpu = ctypes.CDLL("./gpu.so")
        gpu.launch_each_level(b"kernels", 1)
        gpu.launch_each_level(b"kernels", 2)
        import hybridlog
        {PRINT}
        gpu.launch_each_level(b"kernels", 3)
    """
    result = run_script(tmp_path, code, env={"HYBRIDLOG_LEVEL": "INFO"})
    assert result.stdout.splitlines() == lines_from("info", 3)
    (notice,) = result.stderr.splitlines()
    assert notice.endswith("kernels do not log, since hybridlog is not loaded")
