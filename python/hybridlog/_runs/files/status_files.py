"""Reads rank<N>.<id>.status, which has what a process would have written had it not been killed."""

import os
import re
from collections import defaultdict
from pathlib import Path

from hybridlog._runs.files.lines import MAX_LINE_BYTES
from hybridlog._runs.files.records import Batch, RecordReader
from hybridlog._runs.text.notes import Notes

STATUS_NAME = re.compile(r"rank(\d{1,7})\..+\.status")


class StatusFiles:
    """Opens only what a folder lists, so a name in a `start` event cannot lead elsewhere."""

    def __init__(self) -> None:
        self._listed: dict[Path, dict[int, list[str]]] = {}

    def names(self, folder: Path, rank: int) -> list[str]:
        if folder not in self._listed:
            self._listed[folder] = _list(folder)
        return self._listed[folder].get(rank, [])

    @staticmethod
    def read(path: Path) -> Batch:
        try:
            inode = path.stat().st_ino
        except OSError:
            return Batch([], [])  # its process has just exited
        # It is written over as it is read, so a torn line is worth no note.
        return RecordReader(path, inode, Notes(), growing=True).read(MAX_LINE_BYTES) or Batch(
            [], []
        )


def _list(folder: Path) -> dict[int, list[str]]:
    names = defaultdict(list)
    try:
        with os.scandir(folder) as listing:
            for entry in listing:
                if (match := STATUS_NAME.fullmatch(entry.name)) and entry.is_file():
                    names[int(match[1])].append(entry.name)
    except OSError:
        return {}
    return names
