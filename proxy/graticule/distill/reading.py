"""A message as passages: the units that are scored, kept, shown and recalled."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import log2

from graticule.core.conversation import Count, Message
from graticule.distill import words
from graticule.distill.blocks import blocks
from graticule.distill.kinds import KINDS, prose, source
from graticule.distill.kinds.log import is_error
from graticule.distill.page import DECISIVE, Page, Span, page_of

PLAIN = "text"
"""The kind for reading lines blindly."""
SPEECH = "message"

_REPLACED = re.compile(r"old|search|original", re.IGNORECASE)
_LONGEST = 600
_MOST_PASSAGES = 3000
_BREAK = re.compile(r".*(?:[.!?]\s|[。！？\n])|.*[\s,;，、]", re.DOTALL)
_RUN = re.compile(r"(\S)\1{7,}")
_REFUSAL = re.compile(r"\s*(?:<tool_use_error>|error\b|failed\b|could not\b|the user doesn't want)", re.I)


@dataclass(frozen=True, slots=True)
class Passage:
    index: int
    first: int
    last: int
    """Line numbers from 1, or 0 where a document has no useful lines."""
    file_line: int | None
    text: str
    tokens: int
    salience: float
    noise: float
    """From 1 to 8, rising with repetition."""
    lead: int | None
    """The heading that must be shown with it."""
    follows: bool
    """Whether nothing of substance lies between it and the passage before."""
    continues: bool
    """Whether it starts in the middle of a line."""
    is_prose: bool
    names: tuple[str, ...]
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Reading:
    kind: str
    passages: tuple[Passage, ...]
    line_count: int
    exit_code: int | None = None
    failed: bool = False

    @cached_property
    def names(self) -> dict[str, int]:
        """Each name, with its place in the order in which they first appear."""
        found = dict.fromkeys(name for passage in self.passages for name in passage.names)
        return {name: place for place, name in enumerate(found)}

    @cached_property
    def lines(self) -> frozenset[str]:
        return frozenset(line for passage in self.passages for line in passage.lines)

    @property
    def status(self) -> str:
        if self.exit_code is not None:
            return f"exit {self.exit_code}"
        return "failed" if self.failed else ""

    @cached_property
    def decisive(self) -> Passage | None:
        """The tally or the last error: the one line to show if only one can be."""
        best = max(reversed(self.passages), key=lambda passage: passage.salience, default=None)
        if best and best.salience >= DECISIVE:
            return best
        return best if self.failed and best and best.tokens < 80 else None


def read_output(text: str, count: Count, kind: str | None = None, path: str = "") -> Reading:
    page = page_of(text, path)
    kind = kind or next(name for name, reader in KINDS.items() if reader.matches(page))
    spans = list(KINDS[kind].spans(page)) if kind in KINDS else []
    spans = spans or [Span(a, b, 0.4) for a, b in blocks(page.lines, 0, len(page.lines), 5)]
    refused = len(page.text) < 2000 and bool(_REFUSAL.match(page.text))
    failed = refused if page.exit_code is None else page.exit_code != 0
    passages = _passages(page, sorted(spans, key=lambda span: span.start), count, frozenset())
    return Reading(kind, passages, len(page.lines), page.exit_code, failed)


def read_speech(message: Message, count: Count) -> Reading:
    """What a human or the model wrote: prose and code, then the arguments of any calls."""
    page = Page(message.readable.split("\n"))
    spoken = message.text.count("\n") + 1 if message.text else 0
    spans = [*prose.paragraphs(page, 0, spoken), *_arguments(page, message, spoken)]
    worded = frozenset(prose.worded_lines(page, spoken))
    return Reading(SPEECH, _passages(page, spans, count, worded), len(page.lines))


def _arguments(page: Page, message: Message, line: int) -> Iterator[Span]:
    """Follows the layout of `Message.readable`. A value of several lines is shown under its key."""
    for call in message.calls:
        yield Span(line, line + 1, 0.01, lead=True, text="")
        line += 1 + call.name.count("\n")
        for key, value in call.fields():
            start, line = line, line + 1 + key.count("\n")
            # Text that an edit replaced is no longer in the file.
            weight = 0.3 if _REPLACED.match(key) else 1
            if "\n" not in value:
                yield Span(start, line, 0.4 * weight * min(1, len(value) / 24))
                continue
            if key:
                yield Span(start, line, 0.01, lead=True)
            start, line = line - (not key), line + value.count("\n") + bool(key)
            yield from (s._replace(salience=s.salience * weight) for s in source.regions(page, start, line))
            yield Span(line - 1, line, 0, lead=True, text="")


def _passages(page: Page, spans: list[Span], count: Count, worded: frozenset[int]) -> tuple[Passage, ...]:
    pieces = list(_pieces(page, spans))
    kept: Iterable[int] = range(len(pieces))
    if len(pieces) > _MOST_PASSAGES:
        kept = sorted(heapq.nlargest(_MOST_PASSAGES, kept, lambda i: _worth(pieces[i][0], i, len(pieces))))
    passages: list[Passage] = []
    lead, previous = None, -1
    for order in kept:
        span, text, continues = pieces[order]
        if span.lead:
            lead = None
        if text:
            passages.append(
                Passage(
                    index=len(passages),
                    first=span.start + 1 if span.stop else 0,
                    last=span.stop,
                    file_line=page.file_lines[span.start] if page.file_lines and span.stop else None,
                    text=text,
                    tokens=count(text) + 1,
                    salience=span.salience,
                    noise=_noise(text, span.repeats),
                    lead=lead,
                    follows=order == previous + 1,
                    continues=continues,
                    is_prose=span.start in worded,
                    names=words.names(text if span.values is None else span.values),
                    lines=words.quotable_lines(text),
                )
            )
            lead = len(passages) - 1 if span.lead else lead
            previous = order
        elif previous == order - 1:
            previous = order
    return tuple(passages)


def _worth(span: Span, order: int, total: int) -> tuple[bool, float, int]:
    return span.lead, span.salience, -min(order, total - order)


def _pieces(page: Page, spans: list[Span]) -> Iterator[tuple[Span, str, bool]]:
    """Cut what is too long to be one passage at a sentence, else at a space, else anywhere."""
    for span in spans:
        text = "\n".join(page.lines[span.start : span.stop]) if span.text is None else span.text
        if len(text) <= _LONGEST:
            yield span, text, False
            continue
        start, line = 0, span.start
        while start < len(text):
            piece = text[start : start + _LONGEST]
            if start + _LONGEST < len(text) and (found := _BREAK.match(piece, _LONGEST // 4)):
                piece = piece[: found.end()]
            body = piece.removesuffix("\n")
            place = (line, line + body.count("\n") + 1) if span.text is None else (span.start, span.stop)
            salience = span.salience if not start else 0.9 if is_error(body) else min(span.salience, 0.3)
            part = Span(*place, salience, lead=span.lead and not start, repeats=span.repeats)
            yield part, body, start > 0 and text[start - 1] != "\n"
            start, line = start + len(piece), line + piece.count("\n")


def _noise(text: str, repeats: int) -> float:
    """Repetition of the line, of a character or of words. Shannon entropy would rank them the other way."""
    runs = sum(run.end() - run.start() for run in _RUN.finditer(text)) / len(text)
    tokens = text.split()
    sameness = len(tokens) / len(set(tokens)) / 2 if tokens else 8
    return min(8.0, max(1.0, sameness) + log2(repeats) + 7 * runs)
