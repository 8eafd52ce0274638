"""Chooses passages of one reading, and sets them in their order with each gap marked."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import pairwise

from graticule.distill.reading import SPEECH, Passage, Reading

GAP_TOKENS = 7


def added_by(reading: Reading, passage: Passage, chosen: set[int]) -> tuple[list[int], int]:
    """The passages that showing this one adds, with its heading, and their tokens with gap marks."""
    added = [i for i in (passage.lead, passage.index) if i is not None and i not in chosen]
    tokens = sum(reading.passages[i].tokens for i in added)
    gaps = sum(1 - (i - 1 in chosen or i - 1 in added) - (i + 1 in chosen) for i in added)
    return added, tokens + gaps * (GAP_TOKENS if _is_numbered(reading, passage) else 2)


def best(
    reading: Reading,
    allowance: int,
    worth: Callable[[Passage], float] = lambda passage: passage.salience / passage.noise,
    chosen: Iterable[int] = (),
) -> set[int]:
    """Add the worthiest passages that fit. Among equals the start wins, and then the end."""
    picked, total = set(chosen), len(reading.passages)
    ranked = [
        (-value, min(p.index, 3 * (total - p.index)), p.index)
        for p in reading.passages
        if (value := worth(p)) > 0
    ]
    for *_, index in sorted(ranked):
        added, tokens = added_by(reading, reading.passages[index], picked)
        if tokens <= allowance:
            picked.update(added)
            allowance -= tokens
    return picked


def excerpt(reading: Reading, indices: Iterable[int]) -> str:
    """Each run of passages opens with `…` and its lines, unless it is the start of the text."""
    runs: list[list[Passage]] = []
    for passage in (reading.passages[index] for index in sorted(indices)):
        if runs and passage.follows and runs[-1][-1].index == passage.index - 1:
            runs[-1].append(passage)
        else:
            runs.append([passage])
    parts = []
    for run in runs:
        if run[0].index or not run[0].follows or run[0].file_line:
            parts.append(f"… {_place(run)}:" if _is_numbered(reading, run[0]) else "…")
        parts.append(_joined(run))
    if runs and runs[-1][-1].index < len(reading.passages) - 1:
        parts.append("…")
    return "\n".join(parts)


def _is_numbered(reading: Reading, passage: Passage) -> bool:
    return bool(passage.first) and reading.kind != SPEECH


def _place(run: list[Passage]) -> str:
    first, last = run[0].first, run[-1].last
    if run[0].file_line is not None:
        return f"file line {run[0].file_line}"
    return f"{first}" if first >= last else f"{first}-{last}"


def _joined(run: list[Passage]) -> str:
    """Blank lines come back, so that a region can be quoted in an edit; a cut line is made whole."""
    parts = [run[0].text]
    for before, passage in pairwise(run):
        breaks = 0 if passage.continues else min(3, max(1, passage.first - before.last))
        parts.append("\n" * breaks + passage.text)
    return "".join(parts)
