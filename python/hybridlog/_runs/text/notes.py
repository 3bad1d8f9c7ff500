"""What the readers tell the user: of their input, and of how far a long reading has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from hybridlog._runs.text.humanize import counted

_MOST_SHOWN = 20

# Takes a label and the bytes to be read. Gives a function to call with each count of bytes read.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
no_progress: Progress = lambda label, total_bytes: nullcontext(lambda count: None)  # noqa: E731


class InputError(Exception):
    """The command cannot go on. The text names the cause."""

    def __init__(self, text: str, errno: int | None = None) -> None:
        super().__init__(text)
        self.errno = errno  # if the system refused


class Notes:
    """Gathers what was skipped, as one note for each file and reason."""

    def __init__(self) -> None:
        self._remarks: dict[str, None] = {}
        self._taken: set[str] = set()
        self._skipped: dict[tuple[Path, str], tuple[int, int]] = {}  # the first line, and the count
        self._copies: dict[str, str] = {}

    def name_copy(self, copy: Path, original: str) -> None:
        self._copies = {str(copy): original} | self._copies  # a file before its folder

    def with_users_paths(self, text: str) -> str:
        """In place of those of temporary copies."""
        for copy, original in self._copies.items():
            text = text.replace(copy, original)
        return text

    def add(self, remark: str) -> None:
        if remark not in self._taken:
            self._remarks[remark] = None

    def skip_line(self, path: Path, number: int, reason: str, count: int = 1) -> None:
        first, earlier = self._skipped.get((path, reason), (number, 0))
        self._skipped[path, reason] = first, earlier + count

    def extend(self, other: "Notes") -> None:
        for remark in other._remarks:
            self.add(remark)
        for (path, reason), (first, count) in other._skipped.items():
            self.skip_line(path, first, reason, count)

    def texts(self) -> list[str]:
        texts = list(self._remarks)
        for (path, reason), (first, count) in self._skipped.items():
            where = f"{'from' if count > 1 else 'at'} line {first}"
            texts.append(f"{path}: skipped {counted(count, 'line')} {where}: {reason}")
        if len(texts) > _MOST_SHOWN:
            texts[_MOST_SHOWN:] = [f"and {counted(len(texts) - _MOST_SHOWN, 'more note')}"]
        return list(map(self.with_users_paths, texts))

    def take(self) -> list[str]:
        """The notes gathered since the last call. A remark is given only once."""
        texts = self.texts()
        self._taken.update(self._remarks)
        self._remarks.clear()
        self._skipped.clear()
        return texts
