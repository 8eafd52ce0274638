"""Cuts lines into blocks that make sense on their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence


def blocks(
    lines: Sequence[str],
    start: int,
    stop: int,
    most: int,
    opens: Callable[[str], object] = lambda _: False,
) -> Iterator[tuple[int, int]]:
    """Runs of at most `most` lines, ended by a blank line or by one that `opens` something new."""
    first = None
    for index in range(start, stop):
        blank = not lines[index].strip()
        if first is not None and (blank or index - first >= most or opens(lines[index])):
            yield first, index
            first = None
        if first is None and not blank:
            first = index
    if first is not None:
        yield first, stop
