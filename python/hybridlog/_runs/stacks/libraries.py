"""Reads a library on this machine: whether it is the one that ran, and its symbols."""

import os
import stat
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from hybridlog._runs.stacks.frames import Library

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_SYMBOL = struct.Struct("<IB3xQQ")  # an Elf64_Sym's name, type, address and size
_FUNCTIONS = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_DEBUG_SECTIONS = (".debug_line", ".zdebug_line", ".gnu_debuglink")


class Unusable(Exception):
    """The text says why the file cannot name the run's addresses."""


def check_unchanged(library: Library) -> None:
    """Raises `Unusable` unless the file is the one that the process had loaded."""
    with _opened(library.path) as elf:
        if library.build_id is not None:
            same = library.build_id.lower() in _build_ids(elf)
        else:
            status = os.fstat(elf.stream.fileno())
            same = (library.size, library.modified) == (status.st_size, int(status.st_mtime))
    if not same:
        raise Unusable("it has changed since the run")


def has_debug_information(library: Library) -> bool:
    """In itself, or in a file that it names."""
    with _opened(library.path) as elf:
        return not _section_numbers(elf).keys().isdisjoint(_DEBUG_SECTIONS)


def symbols_around(library: Library, offsets: Iterable[int]) -> dict[int, str]:
    """The mangled name of the function that each offset lies in, if that has a symbol.

    The tools give the nearest symbol even if it ends long before, and take 200 MB for libtorch.
    """
    wanted = sorted(offsets)
    name_at: dict[int, int] = {}
    with _opened(library.path) as elf:
        numbers = _section_numbers(elf)
        number = numbers.get(".symtab") or numbers.get(".dynsym")
        if number is None or elf.elfclass != 64 or not elf.little_endian:
            return {}
        table = elf.get_section(number)
        # pyelftools would take many seconds to parse the symbols of libtorch.
        for name, kind, start, size in _SYMBOL.iter_unpack(table.data()):
            first = bisect_left(wanted, start)
            if first < len(wanted) and wanted[first] < start + size and kind & 15 in _FUNCTIONS:
                name_at |= dict.fromkeys(wanted[first : bisect_left(wanted, start + size)], name)
        names: Any = elf.get_section(table["sh_link"])
        return {offset: names.get_string(name) for offset, name in name_at.items()}


def _section_numbers(elf: "ELFFile") -> dict[str, int]:
    """By name. `iter_sections` would parse the library's hash tables too."""
    names: Any = elf.get_section(elf.get_shstrndx())
    numbers = {}
    for number in range(elf.num_sections()):
        elf.stream.seek(elf["e_shoff"] + number * elf["e_shentsize"])
        numbers[names.get_string(elf.structs.Elf_Shdr.parse_stream(elf.stream)["sh_name"])] = number
    return numbers


def _build_ids(elf: "ELFFile") -> Iterator[str]:
    for name, number in _section_numbers(elf).items():
        if name.startswith(".note"):
            section: Any = elf.get_section(number)
            notes = section.iter_notes() if section["sh_type"] == "SHT_NOTE" else ()
            yield from (note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID")


@contextmanager
def _opened(path: str) -> Iterator["ELFFile"]:
    from elftools.elf.elffile import ELFFile

    try:
        # To open a FIFO can block, to open a device can act on it, and files of /proc have size 0.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            raise Unusable("it is no library")
        with open(path, "rb") as file:
            yield ELFFile(file)
    except Unusable:
        raise
    except FileNotFoundError:
        raise Unusable("it is not on this machine") from None
    except OSError as error:
        raise Unusable(error.strerror) from None
    except Exception:  # pyelftools raises many kinds for a damaged file
        raise Unusable("it is no library") from None
