"""NCCL's status, as ProcessGroupNCCL keeps it. Only `./dev gpu` can make a real one."""

import pytest
from hybridlog._evidence.flight_recorder import progress_of_nccl

# The collectives entered, the last work enqueued and completed, whether a thread is in a call.
CASES = {
    "idle": (7, (7, 7), False, 7),
    "the host ran ahead": (9, (9, 6), False, 6),
    "the first collective hangs": (1, (1, -1), True, 0),
    "never used": (0, None, False, 0),
    "connecting for the first collective": (1, None, True, None),
    "connecting for a send": (7, (7, 7), True, None),
    "a send hangs": (2, (40, 39), False, None),
    "a collective after many sends": (3, (3, 40), False, None),
    "all sends have finished": (2, (40, 40), False, 2),
    "collectives were captured in a graph": (9, (7, 7), False, 9),
    "blocking waits": (7, (-1, -1), False, None),
}


@pytest.mark.parametrize(("entered", "work", "is_in_call", "completed"), CASES.values(), ids=CASES)
def test_completed_is_a_collectives_number_or_unknown(entered, work, is_in_call, completed):
    keys = ("last_enqueued_collective", "last_completed_collective")
    status = work and dict(zip(keys, map(str, work), strict=True))
    assert progress_of_nccl(entered, status, is_in_call=is_in_call) == (entered, completed, ())
