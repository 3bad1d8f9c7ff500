"""DataLoader workers, which torch starts, reuses and ends in ways of its own."""

import pytest
from harness import extended
from process_life import SET_UP, program, read_log

pytestmark = pytest.mark.torch

# An item's last record comes from another thread, so nothing but our own care delivers it.
DATASET = """
from torch.utils.data import DataLoader

class Items:
    def __init__(self, name):
        self.name = name.encode()

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if self.name in (b"segfault", b"abort", b"overflow", b"throw"):
            trouble.log_then_crash(self.name, 0)
        probe.info(b"%s %d begun" % (self.name, index))
        probe.info_on_thread(b"%s %d done" % (self.name, index))
        return os.getpid()
"""


def assert_each_item_was_logged(result, folder):
    """The program printed `name index pid` for each item that it received."""
    items = [line.split() for line in result.stdout.splitlines()]
    expected = [
        (int(pid), f"{name} {index} {stage}")
        for name, index, pid in items
        for stage in ("begun", "done")
    ]
    assert len({pid for pid, _ in expected}) >= 2
    assert sorted(read_log(folder)) == sorted(expected)
    assert "Traceback" not in result.stderr
    assert "ERROR" not in result.stderr


@pytest.mark.parametrize("handlers", [extended("standard"), "setup"])
@pytest.mark.parametrize("method", ["fork", extended("spawn"), extended("forkserver")])
def test_every_workers_records_arrive(troubled, tmp_path, handlers, method):
    # A spawned worker spends seconds importing torch, so one pair goes through all the stages.
    code = f"""
        def load(name, **options):
            options |= dict(num_workers=2, batch_size=None, multiprocessing_context={method!r})
            return DataLoader(Items(name), **options)

        def take(name, iterator):
            for index in range(8):
                print(name, index, next(iterator), flush=True)

        if __name__ == "__main__":
            if {method!r} == "forkserver":
                import multiprocessing
                multiprocessing.set_forkserver_preload(["torch"])
            if {method!r} != "spawn":
                take("plain", iter(load("plain")))
                alive = iter(load("alive"))
                take("alive", alive)
            persistent = load("persistent", persistent_workers=True)
            take("persistent", iter(persistent))
            alive_too = iter(persistent)
            take("persistent", alive_too)
    """
    # With setup(), a worker is left to inherit it.
    guard = "if __name__ == '__main__': " if handlers == "setup" else ""
    result = troubled(program(guard + SET_UP[handlers], DATASET, code), timeout=300)
    assert_each_item_was_logged(result, tmp_path)


@pytest.mark.extended
def test_crash_in_a_worker_writes_its_line_and_torch_still_reports_it(troubled, tmp_path):
    code = """
        def crash_worker(how):
            try:
                list(DataLoader(Items(how), num_workers=1, multiprocessing_context="fork"))
            except RuntimeError as error:
                print(error, error.__cause__, flush=True)

        crash_worker("segfault")
        probe.info(b"now workers inherit our handlers, which torch then replaces")
        for how in ("segfault", "abort", "overflow", "throw"):
            crash_worker(how)
    """
    result = troubled(program(SET_UP["standard"], DATASET, code), timeout=300)
    assert [message for _, message in read_log(tmp_path)].count("last words") == 5
    assert result.stderr.count("Unexpected segmentation fault encountered in worker") == 3
    assert result.stdout.count("killed by signal: Segmentation fault") == 3
    assert result.stdout.count("killed by signal: Aborted") == 2
