"""Prose: headings, and the start of each section, come first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.distill.blocks import blocks
from graticule.distill.kinds import source
from graticule.distill.page import Page, Span

_SENTENCE = re.compile(r"^[\s>*#-]*(?:[^\W\d_]+[,.;:]? ){6}|[。！？]")
_WORDS = re.compile(r"(?:\b[^\W\d_]+[,.;:]? ){3}|[。！？]|^[A-Z][a-z']* .*[.:!?]$")
_HEADING = re.compile(r"#{1,6} ")


def matches(page: Page) -> bool:
    if page.path.endswith((".md", ".rst")):
        return True
    return not page.exit_code and len(page.text) > 300 and page.has_share(_SENTENCE, 0.6)


def spans(page: Page) -> Iterator[Span]:
    return paragraphs(page, 0, len(page.lines))


def paragraphs(page: Page, start: int, stop: int) -> Iterator[Span]:
    for fenced, first, last in _stretches(page, start, stop):
        yield from source.regions(page, first, last) if fenced else _text(page, first, last)


def _stretches(page: Page, start: int, stop: int) -> Iterator[tuple[bool, int, int]]:
    """Text and fenced code in turn. An unclosed fence runs to the end."""
    fences = [index for index in range(start, stop) if page.lines[index].lstrip().startswith("```")]
    for order, (before, end) in enumerate(zip([start - 1, *fences], [*fences, stop], strict=True)):
        yield bool(order % 2), before + 1, end


def _text(page: Page, start: int, stop: int) -> Iterator[Span]:
    opening = True
    for first, last in blocks(page.lines, start, stop, 3, _HEADING.match):
        heading = bool(_HEADING.match(page.lines[first]))
        worded = bool(_WORDS.search(page.lines[first], 0, 300))
        yield Span(first, last, 0.6 if heading else 0.5 if opening else 0.35, is_prose=worded)
        opening = heading and last == first + 1
