"""A real kernel, over Unix sockets in a folder of the test's own."""

import tempfile

import pytest
from harness import environment
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

TIMEOUT = 120


@pytest.fixture(scope="module")
def cell(probe_path):
    """Runs a cell, and returns the lines that a notebook would show under it."""
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        env = environment(IPYTHONDIR=folder, JUPYTER_DATA_DIR=folder)
        env.pop("PYTEST_CURRENT_TEST", None)  # or ipykernel would leave the descriptors alone
        manager = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            connection_file=f"{folder}/kernel.json",
            ip=f"{folder}/socket",
        )
        manager.start_kernel(env=env, cwd=folder)
        client = manager.client()

        def run(code):
            text = []

            def keep(message):
                assert message["msg_type"] != "error", message["content"]
                if message["msg_type"] == "stream":
                    text.append(message["content"]["text"])

            client.execute_interactive(code, output_hook=keep, timeout=TIMEOUT, allow_stdin=False)
            return "".join(text).splitlines()

        try:
            client.start_channels()
            client.wait_for_ready(TIMEOUT)
            run("import ctypes, hybridlog, logging, os")
            run(
                f"probe, free = ctypes.PyDLL({str(probe_path)!r}), ctypes.CDLL({str(probe_path)!r})"
            )
            yield run
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    "setting",
    [
        "logging.basicConfig(level='INFO', format='%(message)s', force=True)",
        "hybridlog.setup(format='%(message)s')",
    ],
)
def test_lines_are_in_the_cell_that_made_the_call(cell, setting):
    assert cell(setting) == []
    for number in range(2, 8):
        library = "probe" if number % 2 else "free"
        lines = cell(
            f"{library}.info(b'cell {number}')\n"
            f"{library}.count_up_on_threads(2, 3)\n"
            f"{library}.info_on_thread(b'the last of {number}');"
        )
        assert (lines[0], lines[-1]) == (f"cell {number}", f"the last of {number}")
        assert sorted(lines[1:-1]) == [f"thread {t} record {i}" for t in (0, 1) for i in (0, 1, 2)]
    assert cell("pass") == []


def test_captured_output_is_in_its_cell_once(cell):
    cell("hybridlog.setup(format='%(name)s: %(message)s'); capture = hybridlog.capture_output()")
    for word in ("second", "third"):
        assert cell(f"ctypes.PyDLL(None).puts(b'{word}');") == [f"stdio: {word}"]
    assert cell("print('python'); capture.close()") == ["python"]
