"""Ends each IPython cell with a flush, so that other threads' records show in that cell."""

import sys

from hybridlog._bridge import delivery


def follow() -> None:
    # Something that IPython imports may be importing us.
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if get_shell is not None and (shell := get_shell()) is not None:
        shell.events.register("post_execute", delivery.flush)
