"""How a long reading tells its caller how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# Takes a label and the bytes to be read. Gives a function to call with each count of bytes read.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

no_progress: Progress = lambda label, total_bytes: nullcontext(lambda count: None)  # noqa: E731
