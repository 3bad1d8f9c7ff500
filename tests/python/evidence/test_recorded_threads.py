"""Which threads a stall or a signal lists, and what is left of them in a sandbox."""

import json
import platform
import signal

import pytest
from harness import extended
from recorded import events, main_thread, native_marks, python_lines

POOL = """
threading.stack_size(256 << 10)
held, started = threading.Lock(), threading.Semaphore(0)
held.acquire()

def idle():
    started.release()
    held.acquire()

def upload():
    started.release()
    time.sleep(600)

def start(target, count=1):
    for _ in range(count):
        threading.Thread(target=target, name=target.__name__, daemon=True).start()
        started.acquire()

def crash():
    wait_for(lambda: recorded("stall"))
    stuck.crash()

start(idle, int(sys.argv[1]) // 2)
start(upload)
start(idle, int(sys.argv[1]) // 2)
hybridlog.setup(log_dir=".", stall_seconds=0.2)
start(crash)
"""


@pytest.mark.parametrize("count", [1100, extended(5000)])
def test_a_large_pool_crowds_out_no_other_thread(watched, tmp_path, count):
    watched(POOL, count, status=-signal.SIGSEGV)
    stall, (crash,) = events(tmp_path, "stall")[0], events(tmp_path, "signal")
    for event in (stall, crash):
        threads = {thread["name"]: thread for thread in event["threads"]}
        assert set(threads) == {"MainThread", "idle", "upload", "crash"}
        assert python_lines(tmp_path, main_thread(event)["python"])[-1] == "start(crash)"
        assert python_lines(tmp_path, threads["upload"]["python"]) == ["time.sleep(600)"]
        assert len(json.dumps(event["threads"], separators=(",", ":"))) < 20_000
    assert threads["crash"]["signalled"]
    assert python_lines(tmp_path, threads["crash"]["python"]) == ["stuck.crash()"]
    assert native_marks(crash, threads["crash"]) == ["write_nowhere", "crash"]


# torch has a device thread for this backend too, which needs no hardware.
BACKWARD = """
import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("toy")

class Toy(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls):
        return torch.Tensor._make_wrapper_subclass(cls, (), device="toy:0", dtype=torch.float32)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return Toy()

def backward(hook):
    loss = Toy().requires_grad_() * 2
    loss.grad_fn.register_prehook(hook)
    loss.backward(Toy())

def next_stall(step):
    hybridlog.set_context(step=step)
    wait_for(lambda: any(each.get("step") == step for each in recorded("stall")))

def end_at_stall():
    next_stall(3)
    os.kill(os.getpid(), signal.SIGTERM)

def hook(_):
    logging.info("which makes `threading` invent a name")
    next_stall(2)

backward(lambda _: None)
hybridlog.setup(log_dir=".", stall_seconds=0.5)
next_stall(1)
backward(hook)
threading.Thread(target=end_at_stall).start()
free_stuck.sleep_long.argtypes = [type("Any", (), {"from_param": staticmethod(bool)})]
backward(free_stuck.sleep_long)
"""


@pytest.mark.torch
@pytest.mark.extended
def test_autograds_device_thread_is_there_with_or_without_python_frames(watched, tmp_path):
    watched(BACKWARD, status=-signal.SIGTERM)

    def device_thread(event):
        (thread,) = (one for one in event["threads"] if one["name"] == "pt_autograd_0")
        return thread

    stalls = {stall.get("step"): stall for stall in events(tmp_path, "stall")}
    idle = device_thread(stalls[1])
    assert idle["python"] == []
    assert len(json.dumps(idle)) < 500
    assert python_lines(tmp_path, device_thread(stalls[2])["python"])[-1] == "next_stall(2)"
    for event in (stalls[3], *events(tmp_path, "signal")):
        assert device_thread(event)["python"] == []
        assert native_marks(event, device_thread(event)) == ["sleep_long"]


# A seccomp filter, as a container's runtime installs.
SANDBOX = """
import errno, struct

def refuse(*numbers):
    LOAD_NUMBER, JUMP_IF_EQUAL, RETURN, ERROR, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    steps = [(LOAD_NUMBER, 0, 0, 0)]
    for number in numbers:
        steps += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ERROR | errno.EPERM)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    NO_NEW_PRIVILEGES, SECCOMP, FILTER = 38, 22, 2
    assert prctl(NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0)) == 0
    assert prctl(SECCOMP, word(FILTER), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0

refuse(*map(int, sys.argv[2:]))
hybridlog.setup(log_dir=".", stall_seconds=0.1)
hybridlog.set_context(step=1)  # a slow setup() may be a stall too
wait_for(lambda: any("step" in each for each in recorded("stall")))
getattr(stuck, sys.argv[1])()
"""
PROCESS_VM_READV, PREAD = (310, 17) if platform.machine() == "x86_64" else (270, 67)


@pytest.mark.parametrize(
    ("function", "marks"), [("crash", ["write_nowhere", "crash"]), ("smash_stack", ["smash_stack"])]
)
def test_stacks_are_read_where_process_vm_readv_is_refused(watched, tmp_path, function, marks):
    watched(SANDBOX, function, PROCESS_VM_READV, status=-signal.SIGSEGV)
    stall = next(each for each in events(tmp_path, "stall") if "step" in each)
    (crash,) = events(tmp_path, "signal")
    assert "unreadable" not in stall | crash
    assert python_lines(tmp_path, main_thread(stall)["python"])[-1].startswith("wait_for(")
    assert python_lines(tmp_path, main_thread(crash)["python"]) == ["getattr(stuck, sys.argv[1])()"]
    assert native_marks(crash, main_thread(crash)) == marks


def test_an_event_says_so_where_no_memory_can_be_read(watched, tmp_path):
    watched(SANDBOX, "crash", PROCESS_VM_READV, PREAD, status=-signal.SIGSEGV)
    stall, (crash,) = events(tmp_path, "stall")[0], events(tmp_path, "signal")
    for event in (stall, crash):
        assert event["unreadable"] == "stacks"
        assert (main_thread(event)["python"], main_thread(event)["native"]) == ([], [])
