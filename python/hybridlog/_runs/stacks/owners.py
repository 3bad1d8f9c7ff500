"""Tells the user's code from other people's by its path alone, which works on any machine."""

import re
from enum import IntEnum
from functools import lru_cache
from posixpath import normpath


class Owner(IntEnum):
    """In the order in which the user would want to be shown their frames."""

    USER = 0
    PACKAGE = 1  # a well-known one
    PLATFORM = 2  # the standard libraries, the system, torch and hybridlog


_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([^/.]+)(\.libs/)?", re.DOTALL)
_PLATFORM_PACKAGES = {"torch", "functorch", "triton", "nvidia", "pybind11", "hybridlog"}

# Users install their own code too, so a package is theirs unless it is listed here.
_WELL_KNOWN = """
    accelerate apex composer deepspeed fairscale horovod ignite lightning lightning_fabric
    lightning_utilities mpi4py peft pytorch_lightning ray submitit timm torchaudio torchdata
    torchmetrics torchvision transformers trl diffusers
    PIL av cv2 datasets h5py lmdb numba numpy pandas pyarrow safetensors scipy sklearn tokenizers
    webdataset yaml zarr
    aiobotocore aiohttp anyio boto3 botocore filelock fsspec gcsfs google grpc httpcore httpx
    huggingface_hub requests s3fs s3transfer urllib3 zmq
    absl click fire hydra jsonargparse omegaconf typer
    loguru mlflow rich structlog tensorboard tqdm wandb
    IPython _pytest cffi decorator eventlet gevent greenlet ipykernel joblib multiprocess pluggy
    pytest tenacity tornado typing_extensions wrapt
"""
_PACKAGES = frozenset(_WELL_KNOWN.split())

# A folder of the user's may well be called torch or hybridlog, so that name alone is not enough.
_PLATFORM_SOURCE = re.compile(
    r"""
      ^<frozen\ | ^<eval_with_key> | /lib(64)?/python3[.\d]+t?(/|\.zip/)
    | /torch/(_\w+|amp|autograd|cuda|distributed|futures|multiprocessing|nn|optim|utils)(/|\.py$)
    | /pytorch/(torch|aten|c10)/ | /torchinductor_[^/]*/
    | /hybridlog/(_\w+(/\w+)?|mllog/\w+|formats|cpp_extension)\.py$ | /bin/hybridlog$
    | /usr/include/ | /lib(64)?/(gcc|clang)/ | /lib/llvm-\d+/
    | /cuda[-.\d]+/(targets/[^/]+/)?include/ | ^/usr/local/cuda/
    | /include/(c\+\+|python3[.\d]+t?|ATen|c10|torch|pybind11|nanobind|hybridlog)/
    """,
    re.VERBOSE,
)
_SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(64)?/|/usr/local/cuda|/opt/rocm|.*/lib-dynload/")
_PLATFORM_LIBRARY = re.compile(
    r"""
      python[.\d]*t?d?$ | \[vdso\] | linux-vdso | ld-(linux|\d)
    | lib(python3|mkl_|cudnn|cublas|nvidia-|openblas|absl_)
    | lib( c | m | dl | rt | pthread | stdc\+\+ | c\+\+(abi)? | gcc_s | unwind | [at]san
         | gomp | omp | iomp5 | ffi | ssl | crypto | z | bz2 | lzma | zstd | sqlite3
         | cuda | cudart | nccl | mpi | ibverbs | fabric | uc[mpst] | glog | tcmalloc | jemalloc
         | torch(_cpu|_cuda|_hip|_xpu|_python)? | c10(_cuda|_hip|_xpu)? | hybridlog
      )(-[\da-f.]+)?\.so
    """,
    re.VERBOSE,
)
_PLATFORM_FUNCTION = re.compile(r"(std|__gnu_cxx|at|c10d?|torch|fmt|pybind11|nanobind|hybridlog)::")


def _owner_of_installed(path: str) -> Owner | None:
    if (match := _INSTALLED.match(path)) is None:
        return None
    if match[1] in _PLATFORM_PACKAGES:
        return Owner.PLATFORM
    # `name.libs` is where a wheel keeps its copies of other people's libraries.
    return Owner.PACKAGE if match[1] in _PACKAGES or match[2] else Owner.USER


@lru_cache(maxsize=4096)
def owner_of_source(path: str) -> Owner:
    path = normpath(path)
    if (owner := _owner_of_installed(path)) is not None:
        return owner
    if _PLATFORM_SOURCE.search(path):
        return Owner.PLATFORM
    # `python -c`, but more often what dataclasses and multiprocessing generate.
    return Owner.PACKAGE if path == "<string>" else Owner.USER


@lru_cache(maxsize=4096)
def owner_of_library(path: str) -> Owner:
    path = normpath(path)
    if _PLATFORM_LIBRARY.match(path.rpartition("/")[2]) or "/hybridlog/_native." in path:
        return Owner.PLATFORM
    if (owner := _owner_of_installed(path)) is not None:
        return owner
    return Owner.PLATFORM if _SYSTEM_FOLDER.match(path) else Owner.USER


def owner_of_function(name: str) -> Owner:
    """For the user's library without debug information, which also holds others' templates."""
    return Owner.PLATFORM if _PLATFORM_FUNCTION.match(name) else Owner.USER
