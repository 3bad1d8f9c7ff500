"""Turns addresses in libraries into frames, with llvm-symbolizer or addr2line."""

import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from hybridlog._runs.stacks import libraries
from hybridlog._runs.stacks.frames import Address, Frame, Library
from hybridlog._runs.stacks.libraries import Unusable, check_unchanged
from hybridlog._runs.stacks.owners import Owner, owner_of_library
from hybridlog._runs.stacks.places import Symbols
from hybridlog._runs.text.notes import Notes

# Both then print an address, and a function and a `file:line` for each frame, inlined ones first.
_SYMBOLIZERS = (("llvm-symbolizer", "--output-style=GNU"), ("addr2line",))
_FLAGS = ["--addresses", "--functions", "--inlines", "--demangle"]
_ADDRESS = re.compile(r"^0x([0-9a-f]+)\n", re.MULTILINE)
_FRAME = re.compile(r"([^\n]*)\n(.*?):(\d{1,10}|\?)(?: \(discriminator \d+\))?\n", re.DOTALL)
_DEMANGLERS = (("llvm-cxxfilt",), ("c++filt",))
_MANGLED = re.compile(r"_Z[\w.$]+", re.ASCII)
_SECONDS_A_LIBRARY, _SECONDS_IN_ALL = 30, 90
_NO_LINES = "compile it with -g, and do not strip it"

_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]| \[clone [^]]*\]| \(\.[\w.]+\)")
_TOKEN = re.compile(r"\boperator(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+| [\w:]+)|->|.", re.DOTALL)
_QUALIFIERS = re.compile(r" (?:const|volatile)\b| &&?(?=::|$)")


def symbolize(addresses: Iterable[Address], notes: Notes) -> Symbols:
    """Runs a tool once for each library. The notes say why one of the user's has no lines."""
    offsets = defaultdict(set)
    for library, offset in addresses:
        if library:
            offsets[library].add(offset)
    symbolizer = _Symbolizer(notes)
    symbols: dict[Address, tuple[Frame, ...]] = {}
    for library, wanted in offsets.items():
        with symbolizer.noting_failure(library):
            symbols |= symbolizer.frames(library, sorted(wanted))
    return symbols


class _Symbolizer:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._seconds_left: float = _SECONDS_IN_ALL

    @contextmanager
    def noting_failure(self, library: Library) -> Iterator[None]:
        try:
            yield
        except Unusable as reason:
            if owner_of_library(library.path) == Owner.USER:
                self._notes.add(f"{library.path} is shown by offsets, not lines: {reason}")

    def frames(self, library: Library, offsets: list[int]) -> Symbols:
        check_unchanged(library)
        found: dict[int, tuple[Frame, ...]] = {}
        with self.noting_failure(library):  # it may still have names
            found = self._lines(library, offsets)
        rest = [offset for offset in offsets if offset not in found]
        names = self._names(library, rest)
        found |= {at: (Frame(None, None, names.get(at), library.path, at),) for at in rest}
        check_unchanged(library)  # a build may have been under way
        return {(library, offset): frames for offset, frames in found.items()}

    def _lines(self, library: Library, offsets: list[int]) -> dict[int, tuple[Frame, ...]]:
        if not libraries.has_debug_information(library):
            raise Unusable(_NO_LINES)
        if (tool := _first_installed(_SYMBOLIZERS)) is None:
            self._notes.add("to see the lines of native frames, install binutils or llvm")
            return {}
        command = [*tool, *_FLAGS, f"--exe={os.path.abspath(library.path)}"]
        parts = _ADDRESS.split(self._ask(command, map(hex, offsets)))[1:]
        texts = zip((int(address, 16) for address in parts[::2]), parts[1::2], strict=True)
        answers = {offset: _parse(text, library, offset) for offset, text in texts}
        if lines := {at: one for at, one in answers.items() if any(f.line for f in one)}:
            return lines
        raise Unusable(_NO_LINES)

    def _names(self, library: Library, offsets: list[int]) -> dict[int, str]:
        names = libraries.symbols_around(library, offsets) if offsets else {}
        mangled = sorted({name for name in names.values() if _MANGLED.fullmatch(name)})
        if mangled and (tool := _first_installed(_DEMANGLERS)):
            with suppress(Unusable, ValueError):
                plain = map(_plain_name, self._ask(tool, mangled).splitlines())
                demangled = dict(zip(mangled, plain, strict=True))
                return {offset: demangled.get(name, name) for offset, name in names.items()}
        return names

    def _ask(self, command: list[str], lines: Iterable[str]) -> str:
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
            raise Unusable(f"{os.path.basename(command[0])} could not read it") from None
        finally:
            self._seconds_left -= time.monotonic() - began


def _first_installed(tools: Iterable[tuple[str, ...]]) -> list[str] | None:
    return next(([path, *flags] for name, *flags in tools if (path := shutil.which(name))), None)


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
