"""Diffs: each file and the location of each hunk stay, then the changed lines, then their context."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from graticule.distill.blocks import blocks
from graticule.distill.page import Page, Span

_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_CHANGED = re.compile(r"^(?:diff --git a/\S+ b/|\tmodified: +| M )(\S+)$", re.MULTILINE)


def matches(page: Page) -> bool:
    marked = sum(line[0] in "+- @" for line in page.sample)
    return marked > len(page.sample) / 2 and any(_HUNK.match(line) for line in page.lines)


def changed_paths(text: str) -> list[str]:
    """The files that `git diff` or `git status` lists as changed."""
    return _CHANGED.findall(text[:1_000_000])[:300]


def spans(page: Page) -> Iterator[Span]:
    lines = page.lines
    in_git = any(line.startswith("diff --git ") for line in lines)

    def part(index: int) -> str:
        line = lines[index]
        if line.startswith("diff --git " if in_git else "+++ "):
            return "file"
        if line.startswith(("--- a/", "+++ b/", "index ")):
            return "header"
        return "hunk" if _HUNK.match(line) else "change" if line.startswith(("+", "-")) else "context"

    salience = {"file": 0.85, "hunk": 0.8, "change": 0.5, "context": 0.25, "header": 0.05}
    for name, group in groupby(range(len(lines)), part):
        run = list(group)
        for start, stop in blocks(lines, run[0], run[-1] + 1, 6):
            yield Span(start, stop, salience[name], lead=name == "file")
