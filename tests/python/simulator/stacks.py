"""The frames of the job's threads, innermost first, as real jobs show them."""

TORCH = "/env/lib/python3.11/site-packages/torch"
_PYTHON = "/env/lib/python3.11"
_C10D_LINES = {"all_reduce": 3252, "all_gather": 4283, "barrier": 5301, "send": 2768, "recv": 2812}

LIBRARIES = {
    "c": "/usr/lib/x86_64-linux-gnu/libc.so.6",
    "c++": "/usr/lib/x86_64-linux-gnu/libstdc++.so.6.0.30",
    "cuda": "/usr/lib/x86_64-linux-gnu/libcuda.so.570.86.15",
    "cudart": f"{_PYTHON}/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12",
    "nccl": f"{_PYTHON}/site-packages/nvidia/nccl/lib/libnccl.so.2",
    "python": "/env/lib/libpython3.11.so.1.0",
    "extension": "/job/ops.so",
    **{name: f"{TORCH}/lib/lib{name}.so" for name in ("torch_cpu", "torch_cuda", "torch_python")},
}

# Native frames, by their libraries.
INTERPRETING = ("python",)
IN_SYSTEM_CALL = ("c", "python")
IN_EXTENSION = ("extension", "python")
COMPUTING = ("torch_cpu", "torch_python", "python")
ASLEEP_IN_TORCH = ("c", "c++", *COMPUTING)
WAITING_FOR_SEND = ("c", *COMPUTING)
IN_DRIVER = ("cuda", "cudart", "torch_cuda", *COMPUTING)
LAUNCHING_NCCL = ("cuda", "nccl", "torch_cuda", *COMPUTING)
IDLE_AUTOGRAD = ("c", "c++", "torch_cpu", "torch_python", "c++", "c")


def aborting(library):
    return ("c", "c++", library, "c++", "c")


def in_script(line):
    return (("/job/train.py", line, "<module>"),)


def in_loop(line):
    return (("/job/train.py", line, "train"), *in_script(90))


def in_call(name, caller):
    call = (f"{TORCH}/distributed/distributed_c10d.py", _C10D_LINES.get(name, 2950), name)
    if name == "batch_isend_irecv":
        return (call, *caller)
    return (call, (f"{TORCH}/distributed/c10d_logger.py", 83, "wrapper"), *caller)


def in_model(line):
    module = (f"{TORCH}/nn/modules/module.py", 1789, "_call_impl")
    return (("/job/model.py", line, "forward"), module, *in_loop(30))


def in_thread(file, line, function):
    threading = f"{_PYTHON}/threading.py"
    return ((file, line, function), (threading, 982, "run"), (threading, 1002, "_bootstrap"))


LOADING = (("/job/data.py", 31, "read_shard"), *in_loop(22))
FORWARD = ((f"{TORCH}/nn/modules/linear.py", 134, "forward"), *in_model(14))
BACKWARD = (
    (f"{TORCH}/autograd/graph.py", 882, "_engine_run_backward"),
    (f"{TORCH}/autograd/__init__.py", 379, "backward"),
    (f"{TORCH}/_tensor.py", 631, "backward"),
    *in_loop(40),
)
CUSTOM_BACKWARD = (
    ("/job/model.py", 52, "backward"),
    (f"{TORCH}/autograd/function.py", 317, "apply"),
)
OPTIMIZER = ((f"{TORCH}/optim/adam.py", 247, "step"), *in_loop(55))
REPLAY = ((f"{TORCH}/cuda/graphs.py", 143, "replay"), *in_loop(28))
SAVING = ((f"{TORCH}/serialization.py", 1268, "_save"), ("/job/io.py", 12, "save"), *in_loop(70))
AFTER_SAVING = in_loop(71)
JOINING = ((f"{_PYTHON}/threading.py", 1119, "join"), *in_loop(24))
UPLOADING = in_thread("/job/io.py", 27, "upload")
METRICS = in_thread("/job/metrics.py", 9, "report")
