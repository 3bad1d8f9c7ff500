"""Turns addresses in libraries into frames, with llvm-symbolizer or addr2line."""

import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from hybridlog._runs.stacks.frames import Frame
from hybridlog._runs.stacks.libraries import (
    Library,
    Unusable,
    check_unchanged,
    has_debug_information,
    symbols_around,
)
from hybridlog._runs.stacks.owners import Owner, owner_of_library
from hybridlog._runs.text.notes import Notes

Address = tuple[Library | None, int]

# Both then print an address, and a function and a `file:line` for each frame, inlined ones first.
_SYMBOLIZERS = (("llvm-symbolizer", "--output-style=GNU"), ("addr2line",))
_FLAGS = ["--addresses", "--functions", "--inlines", "--demangle"]
_ADDRESS = re.compile(r"^0x([0-9a-f]+)\n", re.MULTILINE)
_FRAME = re.compile(r"([^\n]*)\n(.*?):(\d{1,10}|\?)(?: \(discriminator \d+\))?\n", re.DOTALL)
_DEMANGLERS = (("llvm-cxxfilt",), ("c++filt",))
_MANGLED = re.compile(r"_Z[\w.$]+", re.ASCII)
_SECONDS_A_LIBRARY, _SECONDS_IN_ALL = 30, 90
_MOST_EXPECTED = 4096
_NO_LINES = "compile it with -g, and do not strip it"

_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]| \[clone [^]]*\]| \(\.[\w.]+\)")
_TOKEN = re.compile(r"\boperator(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+| [\w:]+)|->|.", re.DOTALL)
_QUALIFIERS = re.compile(r" (?:const|volatile)\b| &&?(?=::|$)")


class Symbols:
    """Runs a tool once for each library, when the first of its frames is asked for."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._expected: dict[Library, set[int]] = defaultdict(set)
        self._frames: dict[Address, tuple[Frame, ...]] = {}
        self._unusable: set[Library] = set()
        self._seconds_left: float = _SECONDS_IN_ALL

    def expect(self, addresses: Collection[Address]) -> None:
        """Says that these may be asked for, so that they can go with the rest of their library."""
        for library, offset in addresses:
            if library is not None and len(self._expected[library]) < _MOST_EXPECTED:
                self._expected[library].add(offset)

    def frames(self, addresses: Collection[Address]) -> list[tuple[Frame, ...]]:
        """For each address, the calls that were inlined there and then the function itself."""
        unknown = defaultdict(set)
        for library, offset in addresses:
            if library and (library, offset) not in self._frames and library not in self._unusable:
                unknown[library].add(offset)
        for library, offsets in unknown.items():
            try:
                self._resolve(library, sorted(offsets | self._expected.pop(library, set())))
            except Unusable as reason:
                self._unusable.add(library)
                self._note_no_lines(library, str(reason))
        return [self._frames.get(address) or (_bare_frame(address),) for address in addresses]

    def _note_no_lines(self, library: Library, reason: str) -> None:
        if owner_of_library(library.path) == Owner.USER:
            self._notes.add(f"{library.path} is shown by offsets, not lines: {reason}")

    def _resolve(self, library: Library, offsets: list[int]) -> None:
        check_unchanged(library)
        lines: dict[int, tuple[Frame, ...]] = {}
        try:
            lines = self._lines(library, offsets)
        except Unusable as reason:
            self._note_no_lines(library, str(reason))
        names = self._names(library, [offset for offset in offsets if offset not in lines])
        check_unchanged(library)  # a build may have been under way
        for offset in offsets:
            named = Frame(None, None, names.get(offset), library.path, offset)
            self._frames[library, offset] = lines.get(offset, (named,))

    def _lines(self, library: Library, offsets: list[int]) -> dict[int, tuple[Frame, ...]]:
        if not has_debug_information(library):
            raise Unusable(_NO_LINES)
        commands = _installed(_SYMBOLIZERS)
        if not commands:
            self._notes.add("to see the lines of native frames, install binutils or llvm")
            return {}
        for command in commands:
            command += [*_FLAGS, f"--exe={os.path.abspath(library.path)}"]
            parts = _ADDRESS.split(self._ask(command, map(hex, offsets)))[1:]
            if [int(address, 16) for address in parts[::2]] == offsets:
                texts = zip(offsets, parts[1::2], strict=True)
                answers = {offset: _parse(text, library, offset) for offset, text in texts}
                if lines := {at: one for at, one in answers.items() if any(f.line for f in one)}:
                    return lines
                raise Unusable(_NO_LINES)
        raise Unusable(f"{os.path.basename(commands[-1][0])} could not read it")

    def _names(self, library: Library, offsets: list[int]) -> dict[int, str]:
        names = symbols_around(library, offsets) if offsets else {}
        mangled = sorted({name for name in names.values() if _MANGLED.fullmatch(name)})
        for command in _installed(_DEMANGLERS) if mangled else ():
            with suppress(Unusable, ValueError):
                plain = map(_plain_name, self._ask(command, mangled).splitlines())
                demangled = dict(zip(mangled, plain, strict=True))
                return {offset: demangled.get(name, name) for offset, name in names.items()}
        return names

    def _ask(self, command: list[str], lines: Iterable[str]) -> str:
        """What a tool answers to those lines; nothing if it fails."""
        # The first would fetch debug information from a server, the second change the output.
        unwanted = ("DEBUGINFOD_", "LLVM_SYMBOLIZER_OPTS")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        began = time.monotonic()
        try:
            return subprocess.run(
                command,
                input="".join(f"{line}\n" for line in lines).encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment | {"LC_ALL": "C"},
                timeout=min(_SECONDS_A_LIBRARY, self._seconds_left),
                check=True,
            ).stdout.decode(errors="backslashreplace")
        except subprocess.TimeoutExpired:
            raise Unusable(f"{os.path.basename(command[0])} took too long") from None
        except (OSError, subprocess.CalledProcessError):
            return ""
        finally:
            self._seconds_left -= time.monotonic() - began


def _installed(tools: Iterable[tuple[str, ...]]) -> list[list[str]]:
    return [[path, *flags] for name, *flags in tools if (path := shutil.which(name))]


def _bare_frame(address: Address) -> Frame:
    library, offset = address
    return Frame(None, None, None, library.path if library else None, offset)


def _parse(text: str, library: Library, offset: int) -> tuple[Frame, ...]:
    return tuple(
        Frame(
            None if file in ("", "??") else os.path.normpath(file),
            None if line in ("0", "?") else int(line),
            None if function == "??" else _plain_name(function),
            library.path,
            offset,
        )
        for function, file, line in _FRAME.findall(text)
    )


def _plain_name(function: str) -> str:
    """`ops::fill` for `void ops::fill<float>(at::Tensor const&) [clone .cold]`."""
    kept, depth = [], 0
    for token in _TOKEN.findall(_DECORATION.sub("", function)):
        if token in ("(", "<"):
            depth += 1
        elif token in (")", ">"):
            depth -= 1
        elif depth == 0:
            kept.append(token)
    words = re.split(r"(?<!operator) ", _QUALIFIERS.sub("", "".join(kept)).strip())
    return words[-1] if depth == 0 and words[-1] else function
