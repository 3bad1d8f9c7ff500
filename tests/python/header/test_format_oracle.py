"""The formatter against fmt, whose headers come with PyTorch."""

import ctypes
import importlib.util
from pathlib import Path

import hybridlog
import pytest
from harness import SOURCES, build_library

pytestmark = [pytest.mark.torch, pytest.mark.extended]


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    headers = Path(importlib.util.find_spec("torch").origin).parent / "include"
    path = tmp_path_factory.mktemp("oracle") / "oracle.so"
    return ctypes.PyDLL(
        str(build_library(SOURCES / "format_oracle.cpp", path, "-isystem", headers))
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_messages_equal_fmts_over_types_values_and_specs(oracle, seen, seed):
    oracle.log_cases(seed, 20_000)
    hybridlog.flush()
    fitting = [record for record in seen.records if record.fits]
    misfits = [record for record in seen.records if not record.fits]
    assert len(fitting) > 19_000
    assert len(misfits) > 100
    assert [(r.format, r.msg, r.expected) for r in fitting if r.msg != r.expected][:30] == []
    assert [r.msg for r in misfits if not r.msg.startswith(f"{r.format} [format error: ")] == []
