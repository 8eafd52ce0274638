"""A text as a terminal would have shown it: unwrapped, without colour codes, in numbered lines."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

from graticule.clients.output import parsed, strip_wrappers, unwrapped
from graticule.distill.skim import Region, skim

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78])")
_GUTTER = re.compile(r" {0,8}(\d{1,7})(?:\t|→|\| ?|: |:$|$)")
_LARGEST_JSON = 3_000_000


class Span(NamedTuple):
    """Lines `start` to `stop` of a page, counted from 0, as a reader of one kind sees them."""

    start: int
    stop: int
    salience: float
    """From 0 to 1: how likely a reader is to need it. At DECISIVE it can stand for the whole."""
    text: str | None = None
    """Stands in for the lines, if they are better shown otherwise."""
    lead: bool = False
    """A heading, without which the spans after it cannot be understood."""
    repeats: int = 1
    values: str | None = None
    """The part of the text whose names are worth indexing, if not all of it."""
    is_prose: bool = False


ORDINARY, DECISIVE = 0.4, 1.0


@dataclass(frozen=True)
class Page:
    lines: list[str]
    """The lines that were read. Wrappers are blanked, so that the numbers still hold."""
    exit_code: int | None = None
    file_lines: list[int | None] | None = None
    """The numbers in the margin of a file view, which `lines` no longer has."""
    path: str = ""
    """The file that the call read, if it read exactly one."""
    seams: tuple[tuple[int, int], ...] = ()
    """Where reading resumed in a skimmed text: the index in `lines`, and the line of the text."""
    siblings: dict[str, Any] | None = None
    """The other fields of the JSON object that the text came in."""

    def region(self, index: int) -> int:
        """How many seams lie before a line."""
        return bisect_right(self.seams, index, key=lambda seam: seam[0])

    def number(self, index: int) -> int:
        """The number of a line in the whole text, from 1."""
        resumed, line = self.seams[region - 1] if (region := self.region(index)) else (0, 0)
        return line + index - resumed + 1

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def sample(self) -> list[str]:
        """Lines from all over the page, for telling its kind."""
        filled = [line for line in self.lines if line.strip()]
        return [line[:300] for line in filled[:: max(1, len(filled) // 120)]]

    @cached_property
    def json(self) -> Any:
        return parsed(self.text)

    def has_share(self, pattern: re.Pattern[str], least: float) -> bool:
        """Whether so large a share of the sample matches. It stops reading as soon as that is settled."""
        needed = max(1, ceil(least * len(self.sample) - 1e-9))
        spare = len(self.sample) - needed
        for found in map(pattern.search, self.sample):
            needed, spare = (needed - 1, spare) if found else (needed, spare - 1)
            if not needed or spare < 0:
                break
        return not needed


def page_of(text: str, path: str = "", *, has_status: bool = True) -> Page:
    text, code, siblings = unwrapped(text, has_status=has_status)
    text = _ESCAPE.sub("", text)
    regions = skim(text)
    if len(regions) > 1 and len(text) <= _LARGEST_JSON and parsed(text) is not None:
        regions = [Region(0, text)]
    lines: list[str] = []
    seams = []
    for region in regions:
        if lines:
            lines.append("")  # Keeps a block from spanning the seam.
            seams.append((len(lines), region.line))
        lines += map(_shown, region.text.split("\n"))
    stated = strip_wrappers(lines, has_status=has_status and code is None)
    return Page(lines, stated if code is None else code, _strip_gutter(lines), path, tuple(seams), siblings)


def _shown(line: str) -> str:
    """A progress bar redraws its line after each carriage return; only the last state was left."""
    return line.rstrip("\r").rpartition("\r")[2] if "\r" in line else line


def _strip_gutter(lines: list[str]) -> list[int | None] | None:
    gutters = [_GUTTER.match(line) for line in lines]
    numbers = [int(gutter[1]) if gutter else None for gutter in gutters]
    counting = sum(1 for a, b in pairwise(numbers) if a is not None and b == a + 1)
    numbered = [(g[0], line[g.end() :]) for g, line in zip(gutters, lines, strict=True) if g]
    worded = sum(1 for _, rest in numbered if rest)
    if worded < 3 or counting < 0.6 * sum(1 for line in lines if line) or not _is_margin(numbered):
        return None
    lines[:] = [line[g.end() :] if g else line for g, line in zip(gutters, lines, strict=True)]
    return numbers


def _is_margin(numbered: list[tuple[str, str]]) -> bool:
    """A column of ids counts up too, but it is not padded, and its rows are never blank or indented."""
    if any(gutter.endswith("→") or (gutter[0] == " " and gutter[-1] == "\t") for gutter, _ in numbered):
        return True
    if len({rest.count("\t") for _, rest in numbered}) == 1 and "\t" in numbered[0][1]:
        return False
    return any(not rest[:1].strip() for _, rest in numbered)
