"""What the readers tell the user about their input."""

from collections import Counter
from pathlib import Path

from hybridlog._runs.text.humanize import counted

_MOST_SHOWN = 20


class InputError(Exception):
    """The command cannot go on. The text names the cause."""


class Notes:
    """Gathers what was skipped, as one note for each file and reason."""

    def __init__(self) -> None:
        self._remarks: dict[str, None] = {}
        self._taken: set[str] = set()
        self._skipped: Counter[tuple[Path, str]] = Counter()
        self._first_line: dict[tuple[Path, str], int] = {}

    def add(self, remark: str) -> None:
        if remark not in self._taken:
            self._remarks[remark] = None

    def skip_line(self, path: Path, number: int, reason: str) -> None:
        self._skipped[path, reason] += 1
        self._first_line.setdefault((path, reason), number)

    def extend(self, other: "Notes") -> None:
        for remark in other._remarks:
            self.add(remark)
        self._skipped += other._skipped
        self._first_line = other._first_line | self._first_line

    def texts(self) -> list[str]:
        texts = list(self._remarks)
        for (path, reason), count in self._skipped.items():
            where = f"{'from' if count > 1 else 'at'} line {self._first_line[path, reason]}"
            texts.append(f"{path}: skipped {counted(count, 'line')} {where}: {reason}")
        if len(texts) > _MOST_SHOWN:
            texts[_MOST_SHOWN:] = [f"and {counted(len(texts) - _MOST_SHOWN, 'more note')}"]
        return texts

    def take(self) -> list[str]:
        """The notes gathered since the last call. A remark is given only once."""
        texts = self.texts()
        self._taken.update(self._remarks)
        self._remarks.clear()
        self._skipped.clear()
        self._first_line.clear()
        return texts
