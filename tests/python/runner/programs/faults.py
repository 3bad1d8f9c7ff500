"""Breaks the rank that FAULT names, as in "raise 1", in its fourth step."""

import os
import time


def at_step(step):
    fault, rank = os.environ.get("FAULT", "none 0").split()
    if step != 3 or rank != os.environ["LOCAL_RANK"]:
        return
    if fault == "raise":
        raise ValueError("bad shard")
    if fault == "stall":
        time.sleep(600)
