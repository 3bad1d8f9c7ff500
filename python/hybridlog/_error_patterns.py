"""What the text of an error says about its origin. It is the last resort."""

import re
from typing import Literal, NamedTuple, TypeVar

Cause = Literal[
    "cuda_error",
    "cuda_out_of_memory",
    "out_of_memory",
    "collective_mismatch",
    "uneven_work",
    "interrupted",
    "same_error",
    "deadlock",
    "disk_full",
    "frozen",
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
    "disk_full": r"No space left on device|Disk quota exceeded|\[Errno (28|122)\]",
}

# The first that matches counts. A timeout or a reset connection alone is not enough: a download or
# a DataLoader can have its own.
_LIBRARY = r"(?:/gloo/|\[gloo\b|gloo \w+ failed|nccl (?:error|comm)|TCPStore|Dist\w{1,9}Error)"
_SYMPTOMS: dict[Symptom, str] = {
    "watchdog stuck": r"watchdog got stuck|due to ProcessGroupNCCL watchdog hang",
    # Every rank hears that one has timed out, the rank that they wait for too.
    "told to dump": r"dump signal|dump debug info|Flight recorder dump in",
    "mismatch": r"preamble\.length <= op\.nbytes|Detected mismatch between collectives",
    "lost a peer": r"Connection closed by peer \[|ncclRemoteError|remote process exited"
    rf"|{_LIBRARY}.{{0,300}}"
    r"(?:(?:reset|closed) by peer|broken pipe|read error|socket closed|connection refused"
    r"|failed to recv)"
    # NCCL gives its reason some lines further down.
    r"|nccl(?:Internal|System)Error[\s\S]{0,400}"
    r"(?:closed by remote|reset by peer|broken pipe|connection (?:refused|abort))",
    "timed out": r"Timed out waiting \d+ ?ms for|Application timeout caused pair closure"
    r"|collective operation timeout|failed to pass monitoredBarrier|waiting for clients"
    r"|wait timeout after|Operation timed out!|Timed out initializing process group"
    rf"|{_LIBRARY}.{{0,300}}(?:timed out|timeout)\b",
}
# Only NCCL's own threads say these, in torch's log.
ONLY_LOGGED = ("watchdog stuck", "told to dump")
# Another's error may quote torch's, with its type or the place in gloo's source.
_TORCHS_ERROR = re.compile(
    r"\b(RuntimeError|AcceleratorError|Dist\w{0,9}Error|c10::\w+):"
    r"|\bgloo/[\w/]+\.cc:\d|WorkNCCL\(|\[PG ID \d"
)
# A GPU faults on the memory of another that has gone, as well as on a broken link.
_PEERS_MEMORY = re.compile(
    r"peer GPU memory over nvlink|cudaErrorContained|nvlink error", re.IGNORECASE
)
_NCCL_WORK = re.compile(r"WorkNCCL\(SeqNum=(\d{1,18}), OpType=(\w{1,40})(?:, NumelIn=(\d{1,18}))?")
_NCCL_GROUP = re.compile(r"PG GUID (\w{1,80})")
# From TORCH_DISTRIBUTED_DEBUG=DETAIL. The rank's own call comes first.
_FINGERPRINT = re.compile(
    r"CollectiveFingerPrint\(SequenceNumber=(\d{1,18}), ?OpType=(\w{1,40})"
    r"(?:, TensorShape=(\[[\d, ]{0,80}\]))?"
)
_CHECKPOINTS_RANKS = re.compile(r"CheckpointException ranks:dict_keys\(\[([\d, ]{1,4000})\]")
_NCCL_COUNTS = re.compile(
    r"last enqueued NCCL work: (-?\d{1,18}), last completed NCCL work: (-?\d{1,18})", re.IGNORECASE
)
_NCCL_NAMES = {"allreduce": "all_reduce", "allgather": "all_gather", "alltoall": "all_to_all"}
_ABOUT_WORKER = re.compile(
    r"DataLoader worker \(pid(\(s\))? [\d, ]+\)( is killed by signal: Terminated)?"
)


class Work(NamedTuple):
    """The collective that an error names."""

    number: int
    name: str
    elements: str | None = None
    shape: str | None = None


def withheld(text: str) -> str:
    """What stands for a text that may not be kept. The functions below make the same of both."""
    worker = _ABOUT_WORKER.search(text)
    gist = symptom_in(text) or cause_in(text) or (worker and worker[0])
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
    if _PEERS_MEMORY.search(text):
        return "lost a peer"
    symptom = _first_in(text, _SYMPTOMS, re.IGNORECASE)
    return None if symptom and cause_in(text) else symptom


def is_torchs(text: str) -> bool:
    """`text` begins with the error's type."""
    return bool(_TORCHS_ERROR.search(text))


def reason_in(text: str) -> int:
    """Where a long text comes to the point: at its cause, or after the traceback that it quotes."""
    for pattern in _CAUSES.values():
        if match := re.search(pattern, text):
            return max(text.rfind("\n", 0, match.start()) + 1, match.start() - 60)
    quoted = [*re.finditer(r"(?m)^ +File .*\n(?: .*\n)*|^Last error:\n", text)]
    return quoted[-1].end() if quoted else 0


def failed_ranks_in(text: str) -> list[int]:
    """`torch.distributed.checkpoint` raises one rank's error on all, and says whose it was."""
    match = _CHECKPOINTS_RANKS.search(text)
    return [int(rank) for rank in re.findall(r"\d{1,9}", match[1])] if match else []


def nccl_group_in(text: str) -> str | None:
    match = _NCCL_GROUP.search(text)
    return match[1] if match else None


def work_in(text: str) -> Work | None:
    if not (match := _NCCL_WORK.search(text) or _FINGERPRINT.search(text)):
        return None
    name = match[2].lower().strip("_").removesuffix("_base")
    work = Work(int(match[1]), _NCCL_NAMES.get(name, name))
    if match.re is _FINGERPRINT:
        return work._replace(shape=match[3])
    # The others may take inputs whose sizes differ from rank to rank.
    return work._replace(elements=match[3]) if work.name == "all_reduce" else work


def has_unfinished_work(text: str) -> bool:
    match = _NCCL_COUNTS.search(text)
    return match is not None and int(match[1]) > max(int(match[2]), 0)


def is_about_sigterm(text: str) -> bool:
    """Whether a `DataLoader` says that SIGTERM ended one of its workers."""
    return any(match[2] for match in _ABOUT_WORKER.finditer(text))
