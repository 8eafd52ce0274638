"""Source code: an outline, and blocks that are shown exactly when they are in use."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.distill.blocks import blocks
from graticule.distill.page import Page, Span

DEFINITION = re.compile(
    r"\s*(?:(?:export|default|public|private|protected|static|async|abstract|final|pub(?:\(\w+\))?) ){0,4}"
    r"(?:def|class|function|fn|func|interface|struct|enum|trait|impl|type|module|namespace) [\w(<*]"
    r"|\s*(?:export|public|private|protected) .{1,200}[({]"
    r"|[A-Za-z_][\w *:<>]{1,80} \*?[\w:]+\([^;]{0,200}$"
    r"|\s{1,4}(?:async |get |set )?(?!if|for|while|switch|catch)\w+\(.{0,200}\).{0,80} \{$"
)
_CODE = re.compile(
    r"[;{}]\s*$|^\s*(?:def|class|import|from|return|if|elif|else|for|while|try|except|with|raise|const|let)\b"
    r".*[\w:)]$|^\s*[\w.\[\]]+ [-+|]?= \S|^\s+\S.*[(),]$|^\s*(?:#|//|/\*|\*) "
)
_COMMENT = re.compile(r'\s*(?:#|//|/\*|\*|""")')
_BLOCK_LINES = 5
_PROSE_OR_DATA = (".md", ".rst", ".txt", ".log", ".out", ".csv", ".tsv")


def matches(page: Page) -> bool:
    named = "." in page.path.rpartition("/")[2] and not page.path.endswith(_PROSE_OR_DATA)
    return page.has_share(_CODE, 0.1 if named or page.file_lines else 0.4) or (named and not _is_log(page))


def _is_log(page: Page) -> bool:
    return sum(line.lstrip("[")[:2].isdigit() for line in page.sample) > len(page.sample) / 2


def spans(page: Page) -> Iterator[Span]:
    return regions(page, 0, len(page.lines))


def regions(page: Page, start: int, stop: int) -> Iterator[Span]:
    lines = page.lines
    for first, last in blocks(lines, start, stop, _BLOCK_LINES, lambda line: DEFINITION.match(line[:300])):
        if DEFINITION.match(lines[first][:300]):
            yield Span(first, first + 1, 0.7)
            first += 1
        if first < last:
            remark = all(_COMMENT.match(line) for line in lines[first:last])
            yield Span(first, last, 0.25 if remark else 0.4)
