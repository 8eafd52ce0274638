"""A message as passages: the units that are scored, kept, shown and recalled."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import log2

from msgspec import Struct

from graticule.clients.actions import Action
from graticule.clients.output import REFUSALS
from graticule.core.conversation import Count, Message
from graticule.distill import receipts, speech, words
from graticule.distill.alarms import is_error, is_severe
from graticule.distill.blocks import blocks
from graticule.distill.kinds import KINDS, json, tests
from graticule.distill.page import DECISIVE, Page, Span, page_of

PLAIN = "text"
"""The kind for reading lines blindly."""
SPEECH = "message"

_LONGEST = 600
_MOST_PASSAGES = 3000
_BREAK = re.compile(r".*(?:[.!?]\s|[。！？\n])|.*[\s,;，、]", re.DOTALL)
_RUN = re.compile(r"(\S)\1{7,}")
_REFUSAL = re.compile(
    "|".join([*REFUSALS, r"error(?:$|:| (?:\w+ing|in|while) .*:)|(?:failed to|could not) "]), re.IGNORECASE
)
_BLIND_TO_ERRORS = ("search", "listing", "prose")


class Passage(Struct, frozen=True, gc=False):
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

    @cached_property
    def postings(self) -> dict[str, tuple[int, ...]]:
        """The passages that hold each term. Most terms are in a single one, and share that tuple."""
        found: dict[str, tuple[int, ...]] = {}
        for passage in self.passages:
            own = (passage.index,)
            for term in set(words.terms(passage.text)):
                found[term] = found.get(term, ()) + own
        return found

    @property
    def status(self) -> str:
        if self.exit_code is not None:
            return f"exit {self.exit_code}"
        return "" if not self.failed else "tests failed" if self.kind == "tests" else "failed"

    @cached_property
    def decisive(self) -> Passage | None:
        """The tally or the last error: the one line to show if only one can be."""
        best = max(reversed(self.passages), key=lambda passage: passage.salience, default=None)
        if best and best.salience >= DECISIVE:
            return best
        return best if self.failed and best and best.tokens < 80 else None

    @cached_property
    def verdict(self) -> frozenset[int]:
        """The passages that say how it went: the decisive one, and of failed tests which failed and why."""
        if not self.decisive or not self.failed or self.kind != "tests":
            return frozenset([self.decisive.index] if self.decisive else [])
        failures = [p for p in self.passages if p.salience == tests.FAILURE][-1:]
        before = self.passages[: self.decisive.index]
        reasons = [p for p in before if tests.REASON <= p.salience <= DECISIVE][-1:]
        if any(" - " in failure.text for failure in failures):  # It gives its own reason.
            reasons = []
        return frozenset(passage.index for passage in (self.decisive, *failures, *reasons))


def read_output(text: str, count: Count, kind: str | None = None, action: Action | None = None) -> Reading:
    page = _page(text, action)
    kind = kind or next((name for name, reader in KINDS.items() if reader.matches(page)), "log")
    spans = list(KINDS[kind].spans(page)) if kind in KINDS else []
    spans = spans or [Span(a, b, 0.4) for a, b in blocks(page.lines, 0, len(page.lines), 5)]
    if kind in _BLIND_TO_ERRORS:
        spans = [_raised_if_severe(page, span) for span in spans]
    failed = _is_refusal(page) if page.exit_code is None else page.exit_code != 0
    passages = _passages(page, [*json.siblings(page), *sorted(spans, key=lambda span: span.start)], count)
    line_count = page.number(len(page.lines) - 1)
    failed = failed or (kind == "tests" and (not action or action.runs) and tests.failed(page))
    return Reading(kind, passages, line_count, page.exit_code, failed)


def _page(text: str, action: Action | None) -> Page:
    """A file may hold an exit code of its own, which is not the status of the call that shows it."""
    if not action or not action.reads or action.does_more:
        return page_of(text)
    path = action.reads[0] if len(action.reads) == 1 else ""
    page = page_of(text, path, has_status=action.runs)
    # A viewer that fails says why.
    if page.exit_code and page.text.strip() and not receipts.complaints(page.text):
        return page_of(text, path, has_status=False)
    return page


def read_speech(message: Message, count: Count) -> Reading:
    page, spans = speech.laid_out(message)
    return Reading(SPEECH, _passages(page, spans, count), len(page.lines))


def _raised_if_severe(page: Page, span: Span) -> Span:
    return span._replace(salience=0.9) if any(map(is_severe, page.lines[span.start : span.stop])) else span


def _is_refusal(page: Page) -> bool:
    """Whether a tool that gives no exit code answered with an error message, and little else."""
    line = page.text.lstrip().partition("\n")[0].rstrip()
    if len(page.text) > 2000 or page.file_lines or not _REFUSAL.match(line):
        return False
    if line.lower().startswith("error:") and not is_error(line):
        return False
    # A file may well begin with an error of its own.
    return not page.path or page.path.rpartition("/")[2] in line or receipts.is_unreadable(line)


def _passages(page: Page, spans: list[Span], count: Count) -> tuple[Passage, ...]:
    pieces = list(_pieces(page, spans))
    kept: Iterable[int] = range(len(pieces))
    if len(pieces) > _MOST_PASSAGES:
        kept = sorted(heapq.nlargest(_MOST_PASSAGES, kept, lambda i: _worth(pieces[i][0], i, len(pieces))))
    passages: list[Passage] = []
    lead, previous, region = None, -1, 0
    for order in kept:
        span, text, continues = pieces[order]
        if span.lead:
            lead = None
        if text:
            passages.append(
                Passage(
                    index=len(passages),
                    first=page.number(span.start) if span.stop else 0,
                    last=page.number(span.stop - 1) if span.stop else 0,
                    file_line=page.file_lines[span.start] if page.file_lines and span.stop else None,
                    text=text,
                    tokens=count(text) + 1,
                    salience=span.salience,
                    noise=_noise(text, span.repeats),
                    lead=lead,
                    follows=order == previous + 1 and page.region(span.start) == region,
                    continues=continues,
                    is_prose=span.is_prose,
                    names=words.names(text if span.values is None else span.values),
                    lines=words.quotable_lines(text),
                )
            )
            lead = len(passages) - 1 if span.lead else lead
            previous, region = order, page.region(span.start)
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
            part = Span(
                *place, salience, lead=span.lead and not start, repeats=span.repeats, is_prose=span.is_prose
            )
            yield part, body, start > 0 and text[start - 1] != "\n"
            start, line = start + len(piece), line + piece.count("\n")


def _noise(text: str, repeats: int) -> float:
    """Repetition of the line, of a character or of words. Shannon entropy would rank them the other way."""
    tokens = text.split()
    runs = sum(run.end() - run.start() for run in _RUN.finditer(text)) / len(text)
    sameness = len(tokens) / len(set(tokens)) / 2 if tokens else 8
    return min(8.0, max(1.0, sameness) + log2(repeats) + 7 * runs)
