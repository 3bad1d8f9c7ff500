"""Prints a benchmark's figures as Markdown, each ratio beside its target."""

from collections.abc import Iterable, Sequence

SKIPPED = "skipped"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def at_most(ratio: float | None, target: float) -> list[str]:
    """The cells "ratio" and "target". A ratio of None stands for a peer that is missing."""
    return _judged(ratio, f"at most {target:g}x", ratio is not None and ratio <= target)


def at_least(ratio: float | None, target: float) -> list[str]:
    return _judged(ratio, f"at least {target:g}x", ratio is not None and ratio >= target)


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def _judged(ratio: float | None, target: str, met: bool) -> list[str]:
    return [SKIPPED, target] if ratio is None else [f"{ratio:.2f}x", verdict(target, met)]
