"""Bounds the work on a huge output: its start, its end and each distinct error in between are read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graticule.distill.alarms import ALL_CLEAR, CUES, error_template, is_error, statuses

_EDGE_CHARACTERS = 300_000
_EDGE_LINES = 6000
_REACH = 200
"""Characters read on each side of a cue, where its line is longer than that."""
_SHAPES_PER_CUE = 20_000
_ERRORS_PER_CUE = 300
_NO_DIGITS = str.maketrans("", "", "0123456789")


class Region(NamedTuple):
    line: int
    """The line on which it starts, from 0."""
    text: str


def skim(text: str) -> list[Region]:
    """The parts worth reading, in order. A text of ordinary size is one part."""
    if len(text) <= 3 * _EDGE_CHARACTERS and text.count("\n") <= 3 * _EDGE_LINES:
        return [Region(0, text)]
    head = _edge(text[:_EDGE_CHARACTERS])
    tail = len(text) - _edge(text[-_EDGE_CHARACTERS:][::-1])
    errors = sorted(place for cue in CUES for place in _errors(text, cue, head, tail))
    regions, line, counted = [], 0, 0
    for start, stop in _merged([(0, head), *errors, (tail, len(text))]):
        line, counted = line + text.count("\n", counted, start), start
        regions.append(Region(line, text[start:stop]))
    return regions


def _edge(text: str) -> int:
    """The length of the first lines. The last is left out if it may be cut, unless it is most of them."""
    whole = len("\n".join(text.split("\n", _EDGE_LINES)[:-1]))
    return whole if whole > len(text) // 2 or text.count("\n") >= _EDGE_LINES else len(text)


def _errors(text: str, cue: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    shapes: set[str] = set()
    templates: set[str] = set()
    while len(shapes) < _SHAPES_PER_CUE and len(templates) < _ERRORS_PER_CUE:
        if (found := text.find(cue, start, stop)) < 0:
            return
        start = found + len(cue)
        if ALL_CLEAR.match(text, found, found + _REACH):
            continue
        first, start = _line_around(text, start - 1)
        line = text[first:start]
        # Dropping digits is crude, but spares most lines of a flood the slower tests.
        if (shape := line.translate(_NO_DIGITS) + statuses(line)) not in shapes:
            shapes.add(shape)
            if is_error(line) and (template := error_template(line)) not in templates:
                templates.add(template)
                yield first, start


def _line_around(text: str, offset: int) -> tuple[int, int]:
    least, most = max(0, offset - _REACH), min(len(text), offset + _REACH)
    end = text.find("\n", offset, most)
    return max(least, text.rfind("\n", least, offset) + 1), most if end < 0 else end


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged
