"""Threads, level changes, handler changes, flushes, forks and snapshots, mixed by a seed.

STRESS_SEEDS=N runs that many seeds, for ten times as long each. `./dev stress` sets it.
"""

import json
import os

import pytest
from harness import extended_except
from process_life import is_gapless, read_log, sequences
from recorded import events

SEEDS = int(os.environ.get("STRESS_SEEDS", "0"))

PROGRAM = """
import itertools, random, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)
seed, steps = map(int, sys.argv[1:])
chance = random.Random(seed)
logger = logging.getLogger("probe")
logger.setLevel("INFO")
if seed % 2 == 0:  # a snapshot of all stacks at each pause of half a millisecond
    hybridlog.setup(log_dir="run", stall_seconds=0.0005)
    logging.root.handlers[0].setLevel("ERROR")

class Unbuffered(logging.Handler):  # a buffered file is not safe to fork beside Python threads
    def __init__(self, name):
        super().__init__()
        self.file = open(name, "ab", buffering=0)

    def emit(self, record):
        self.file.write(self.format(record).encode() + b"\\n")

class Custom(logging.Formatter):
    def format(self, record):
        return super().format(record)

def attach(kind, name, to):
    handler = kind(name)
    handler.setFormatter(logging.Formatter("%(process)d %(message)s"))
    to.addHandler(handler)
    return handler

def buffered(name):
    return hybridlog.FileHandler(name, buffered=True)

ours = attach(buffered if seed % 5 >= 3 else hybridlog.FileHandler, "ours.log", logging.root)
if seed % 3:  # without it, Python sees a record only while something else calls for that
    attach(Unbuffered, "standard.log", logging.root)

def log_in_turn(name, numbers, count, chance):
    ways = [probe.warning, free.warning, probe.info_on_thread, lambda b: logger.warning(b.decode())]
    for number in itertools.islice(numbers, count):
        chance.choice(ways)(b"%s %d" % (name, number))

def keep_logging(name, numbers, chance):
    while not done.wait(0.005):
        log_in_turn(name, numbers, 3, chance)

def let_through(record):
    return True

def toggle_filter():
    owner = chance.choice([logger, ours])
    (owner.removeFilter if owner.filters else owner.addFilter)(let_through)

def change_formatter():
    ours.setFormatter(chance.choice([Custom, logging.Formatter])("%(process)d %(message)s"))

def change_visitor(serial=itertools.count()):
    for handler in logger.handlers[:]:
        logger.removeHandler(handler)
    if chance.random() < 0.6:
        kind = chance.choice([Unbuffered, hybridlog.FileHandler, buffered])
        attach(kind, f"visitor{next(serial)}.log", logger)

def fork(serial=itertools.count()):
    name = f"child-{next(serial)}"  # a long run sees pids used again
    pid = os.fork()
    if pid == 0:
        signal.alarm(60)
        log_in_turn(name.encode(), itertools.count(), 10, chance)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    print(pid, name, 10, flush=True)

def flush():
    assert hybridlog.flush(chance.choice([None, 60]))

counters = {name: itertools.count() for name in (b"main", b"python-0", b"python-1")}
actions = [
    lambda: logger.setLevel(chance.choice(["DEBUG", "INFO"])),
    lambda: hybridlog.set_context(step=chance.randrange(100)),
    lambda: log_in_turn(b"main", counters[b"main"], 5, chance),
    lambda: time.sleep(chance.random() / 100),
    toggle_filter, change_formatter, change_visitor, fork, flush, free.native_flush,
]
if "t" in sys.abiflags and sys.version_info < (3, 14):
    actions.remove(fork)  # a child can inherit the lock of sys.modules, which LogRecord() takes
done = threading.Event()
threads = [
    threading.Thread(target=keep_logging, args=(name, counters[name], random.Random(seed)))
    for name in (b"python-0", b"python-1")
]
for thread in threads:
    thread.start()
trouble.start_logging(3, 6, 20_000)  # no faster than a busy machine can deliver
try:
    for _ in range(steps):
        chance.choice(actions)()
    # A faster machine has fewer pauses, and so needs more steps.
    while seed % 2 == 0 and open("run/rank0.jsonl", "rb").read().count(b'"event":"stall"') < 10:
        chance.choice(actions)()
finally:
    done.set()
for thread in threads:
    thread.join()
free_trouble.stop_background()
assert hybridlog.flush()
logged, delivered, dropped = hybridlog.stats()
assert (delivered, dropped) == (logged, 0)
for name, numbers in counters.items():
    print(os.getpid(), name.decode(), next(numbers))
print(os.getpid(), "native", trouble.logged_in_background())
"""


@pytest.mark.parametrize("seed", range(SEEDS) or extended_except(range(5), 1))
def test_each_record_comes_once_and_in_order(troubled, tmp_path, seed):
    result = troubled(PROGRAM, seed, 2000 if SEEDS else 200, timeout=600)
    assert result.stderr == ""
    assert seed % 2 or len(events(tmp_path / "run", "stall")) >= 10
    lines = map(str.split, result.stdout.splitlines())
    expected = {(int(pid), source): int(count) for pid, source, count in lines if count != "0"}
    for path in tmp_path.glob("*.log"):
        found = sequences(read_log(tmp_path, path.name))
        counts = dict.fromkeys(expected, 0)
        for (pid, source), numbers in found.items():
            # A handler that came and went has no claim to the records of those moments.
            assert numbers == sorted(set(numbers)), (path.name, source)
            assert is_gapless(numbers) or path.name.startswith("visitor"), (path.name, source)
            counts[pid, "native" if source.startswith("native") else source] += len(numbers)
        assert counts == expected or path.name.startswith("visitor"), path.name


# No thread pauses, so in a free-threaded CPython several are inside the bindings at all times.
PARALLEL = """
import itertools, random, threading
seed, count = map(int, sys.argv[1:])
chance = random.Random(seed)
logger = logging.getLogger("probe")
logger.setLevel("INFO")
# On odd seeds Python sees every record, and on even ones only those that a change calls for.
for kind in [hybridlog.FileHandler, logging.FileHandler][: 1 + seed % 2]:
    handler = kind(f"{kind.__module__}.jsonl")
    handler.setFormatter(hybridlog.JsonFormatter())
    logging.root.addHandler(handler)

def natively(library):
    ratio = ctypes.c_double(2)
    return lambda text: library.info_with_fields(text.encode(), 1, ratio, text.encode())

def keep_logging(name, chance):
    ways = [natively(probe), natively(free), lambda text: logger.info(text, extra={"label": text})]
    for number in range(count):
        chance.choice(ways)(f"{name} {number}")

def change_visitor():
    kind = chance.choice([logging.FileHandler, hybridlog.FileHandler])
    visitor = kind(os.devnull)
    visitor.setFormatter(hybridlog.JsonFormatter())
    logger.addHandler(visitor)
    time.sleep(0.001)
    logger.removeHandler(visitor)
    visitor.close()

def toggle_filter():
    logger.filters = [] if logger.filters else [lambda record: True]

def toggle_patch(original=logging.Logger.callHandlers):
    patched = lambda self, record: original(self, record)
    logging.Logger.callHandlers = chance.choice([original, patched])

def keep_changing(actions):
    while any(thread.is_alive() for thread in loggers):
        chance.choice(actions)()
        time.sleep(0.0005)

def set_context(steps=itertools.count()):
    step = next(steps)
    hybridlog.set_context(step=step, same_step=[step])

actions = [
    lambda: logger.setLevel(chance.choice(["DEBUG", "INFO"])),
    lambda: logging.addLevelName(25, chance.choice(["NOTICE", "NOTE"])),
    lambda: hybridlog.flush(60),
    change_visitor, toggle_filter, toggle_patch, set_context,
]
loggers = [
    threading.Thread(target=keep_logging, args=(name, random.Random(f"{seed}{name}")), name=name)
    for name in "abcd"
]
changers = [threading.Thread(target=keep_changing, args=(actions,)) for _ in range(2)]
for thread in loggers + changers:
    thread.start()
keep_logging("MainThread", random.Random(seed))
for thread in loggers + changers:
    thread.join()
assert hybridlog.flush()
logged, delivered, dropped = hybridlog.stats()
assert (delivered, dropped) == (logged, 0)
"""


@pytest.mark.parametrize("seed", range(SEEDS) or extended_except(range(2), 1))
def test_threads_that_log_at_once_get_each_record_once_whole_and_in_order(script, tmp_path, seed):
    count = 10_000 if SEEDS else 1000
    assert script(PARALLEL, seed, count, timeout=600).stderr == ""
    paths = list(tmp_path.glob("*.jsonl"))
    assert len(paths) == 1 + seed % 2
    for path in paths:
        records = list(map(json.loads, path.read_text().splitlines()))
        found = sequences((record["thread_name"], record["message"]) for record in records)
        assert found == {(name, name): list(range(count)) for name in (*"abcd", "MainThread")}
        for record in records:
            assert record["label"] == record["message"]
            assert record.get("same_step", [None]) == [record.get("step")]
