"""What the text of an error says about its origin. It is the last resort."""

import re
from typing import Literal, TypeVar

Cause = Literal[
    "cuda_error",
    "cuda_out_of_memory",
    "out_of_memory",
    "collective_mismatch",
    "uneven_work",
    "interrupted",
]
# What a collective's library says of a failure that need not be this rank's doing.
Symptom = Literal["timed out", "lost a peer", "mismatch", "told to dump", "watchdog stuck"]

_Name = TypeVar("_Name", bound=str)

_CAUSES: dict[Cause, str] = {
    "cuda_out_of_memory": r"(CUDA|HIP)( error:)? out of memory|Cuda failure \d* ?'out of memory'"
    r"|CUBLAS_STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation",
    "cuda_error": r"(CUDA|HIP)( driver)? error:|ncclUnhandledCudaError|uncorrectable ECC error"
    r"|CUBLAS_STATUS_|CUDNN_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR)",
    "out_of_memory": r"^[\w.]*(?<!OutOf)MemoryError\b|std::bad_alloc|\[Errno 12\]"
    r"|DefaultCPUAllocator: (can't allocate|not enough) memory",
}

# The first that matches counts. A timeout or a reset connection alone is not enough: a download or
# a DataLoader can have its own.
_SYMPTOMS: dict[Symptom, str] = {
    "watchdog stuck": r"watchdog got stuck|due to ProcessGroupNCCL watchdog hang",
    # Every rank hears that one has timed out, the rank that they wait for too.
    "told to dump": r"dump signal|dump debug info|Flight recorder dump in",
    "mismatch": r"preamble\.length <= op\.nbytes|Detected mismatch between collectives",
    "lost a peer": r"Connection closed by peer|ncclRemoteError|remote process exited"
    r"|(?:gloo|nccl|TCPStore|DistNetworkError).{0,300}"
    r"(?:reset by peer|broken pipe|read error|socket closed|connection refused"
    r"|failed to recv)"
    # NCCL gives its reason some lines further down.
    r"|nccl(?:Internal|System)Error[\s\S]{0,400}"
    r"(?:closed by remote|reset by peer|broken pipe|connection (?:refused|abort))",
    "timed out": r"Timed out waiting \d+ ?ms for|Application timeout caused pair closure"
    r"|collective operation timeout|failed to pass monitoredBarrier|waiting for clients"
    r"|wait timeout after|Timed out initializing process group"
    r"|(?:gloo|nccl|Dist(?:Store|Backend|Network)Error).{0,300}(?:timed out|timeout)\b",
}
_NCCL_WORK = re.compile(r"WorkNCCL\(SeqNum=(\d{1,18}), OpType=(\w{1,40})(?:, NumelIn=(\d{1,18}))?")
_NCCL_COUNTS = re.compile(
    r"last enqueued NCCL work: (-?\d{1,18}), last completed NCCL work: (-?\d{1,18})", re.IGNORECASE
)
_NCCL_NAMES = {"allreduce": "all_reduce", "allgather": "all_gather", "alltoall": "all_to_all"}
_ABOUT_WORKER = re.compile(
    r"DataLoader worker \(pid(\(s\))? [\d, ]+\)( is killed by signal: Terminated)?"
)


def withheld(text: str) -> str:
    """What stands for a text that may not be kept. The functions below make the same of both."""
    worker = _ABOUT_WORKER.search(text)
    gist = cause_in(text) or symptom_in(text) or (worker and worker[0])
    return f"<withheld: {gist}>" if gist else "<withheld>"


def _first_in(text: str, patterns: dict[_Name, str], flags: int = 0) -> _Name | None:
    for name, pattern in patterns.items():
        if f"<withheld: {name}>" in text or re.search(pattern, text, flags):
            return name
    return None


def cause_in(text: str) -> Cause | None:
    return _first_in(text, _CAUSES)


def symptom_in(text: str) -> Symptom | None:
    """A rank's own CUDA error may reach it by way of NCCL, and is no symptom for that."""
    symptom = _first_in(text, _SYMPTOMS, re.IGNORECASE)
    return None if symptom and cause_in(text) else symptom


def nccl_work_in(text: str) -> tuple[int, str, str | None] | None:
    """The number, the name and the input's size of the collective that NCCL's watchdog names."""
    if match := _NCCL_WORK.search(text):
        name = match[2].lower().strip("_").removesuffix("_base")
        return int(match[1]), _NCCL_NAMES.get(name, name), match[3]
    return None


def has_unfinished_work(text: str) -> bool:
    match = _NCCL_COUNTS.search(text)
    return match is not None and int(match[1]) > max(int(match[2]), 0)


def is_about_sigterm(text: str) -> bool:
    """Whether a `DataLoader` says that SIGTERM ended one of its workers."""
    return any(match[2] for match in _ABOUT_WORKER.finditer(text))
