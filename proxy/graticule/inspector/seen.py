"""One request's original beside the bytes that were forwarded. All that is shown as seen is looked up in those."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from graticule.core.conversation import Message, Role
from graticule.core.marks import TAG
from graticule.core.view import Fate
from graticule.engine import quotations
from graticule.engine.changes import Change, messages_in, paired
from graticule.inspector.problems import no_text
from graticule.store.records import Record, Row
from graticule.store.store import Store
from graticule.wire import DIALECTS, legible
from graticule.wire.document import object_in

Zone = Literal["place", "digest", "note", "tool", "thinking", "other"]
_WORDS = re.compile(r"\w+", re.ASCII)
_MARK = re.compile(rf"\n\n\[{TAG}: [^\n]*")


class Place(NamedTuple):
    """A stretch of the forwarded prompt."""

    zone: Zone
    message: int | None
    """The original that it stands for, rides on or follows."""
    text: str


class Line(NamedTuple):
    """One of an original. A blank one has no state."""

    text: str
    sent: Literal["here", "elsewhere", "partly", "no"] | None = None
    """`here` is in its place or in a quotation of its turn; `elsewhere`, that other text has the same line."""
    spans: Sequence[tuple[int, int]] = ()
    """What of it stands in the prompt."""


def bodies(store: Store, record: Record, *, really: bool = True) -> tuple[bytes | None, bytes | None]:
    """The original with its inner rounds, and what went upstream. Unless `really`, what shadow mode would have sent."""
    original, rewritten = store.bodies(record.id, expanded=True)
    if record.action == "refused":
        return original, None
    return original, original if record.shadow and really else rewritten


class Seen:
    def __init__(self, dialect: str, rows: Sequence[Row], original: bytes, forwarded: bytes | None) -> None:
        self.rows, self._dialect, self._forwarded = rows, dialect, forwarded
        self._read = cache(quotations.Quotation)
        self.before = messages_in(original, dialect)
        if forwarded is None or forwarded == original:
            self.after = self.before if forwarded else []
            self.changes = [Change(n, own, own if forwarded else None) for n, own in enumerate(self.before)]
        else:
            self.after = messages_in(forwarded, dialect)
            self.changes = list(paired(self.before, self.after, rows))

    @classmethod
    def of(cls, store: Store, record: Record, consequence: str = "what it held cannot be told") -> Seen:
        original, forwarded = bodies(store, record)
        if original is None:
            raise no_text(consequence)
        return cls(record.dialect, store.rows(record.id), original, forwarded)

    @cached_property
    def places(self) -> list[Place]:
        """The whole prompt."""
        places, last = list[Place](), None
        zone: Zone = "digest"
        for index, before, after in self.changes:
            last = last if index is None else index
            if after:
                zone = "note" if after.role is Role.ASSISTANT else zone
                own, added = _split(before, after)
                places += [Place("place", last, own), Place(zone, last, added)]
        sections = legible.sections(object_in(self._forwarded or b"{}"), DIALECTS[self._dialect])
        for kind, title, text, _ in (part for section in sections for part in section.parts):
            if kind in ("tool", "thinking", "other"):
                places.append(Place(kind, None, f"{title}\n{text}" if kind == "tool" else text))
        return [place for place in places if place.text]

    def zones_of(self, text: str) -> list[Zone]:
        """Where all the lines of a text stand."""
        lines = [line for line in map(quotations.content_of, text.split("\n")) if line]
        holding = (p for p in self.places if all(quotations.stands_in(line, p.text) for line in lines))
        return list(dict.fromkeys(place.zone for place in holding))

    def holds(self, line: str) -> bool:
        return self._words.issuperset(_WORDS.findall(line)) and quotations.stands_in(line, self._text)

    def fate(self, index: int) -> str:
        message, after = self.before[index], self._in_place.get(index)
        if self._forwarded is None:
            return "refused"
        if after:
            is_whole = after.text.startswith(message.text) and len(after.attachments) >= len(
                message.attachments
            )
            return Fate.KEPT if is_whole else Fate.SHORTENED
        return quotations.fate_outside(*(self._read(own).amount(message) for own in self._quoted(index)))

    def counts(self, index: int) -> tuple[int, int]:
        """How many lines a message has, and how many of them were sent."""
        lines = list(filter(None, quotations.lines_of(self.before[index])))
        return len(lines), len(lines) if self._is_whole(index) else sum(map(self.holds, lines))

    def lines(self, index: int) -> Iterator[Line]:
        message = self.before[index]
        in_place = (place.text for place in self.places if place[:2] == ("place", index))
        own = "" if self.fate(index) == Fate.ARCHIVED else "\n".join([*in_place, *self._quoted(index)])
        fragments, is_whole = set(quotations.fragments(own)), self._is_whole(index)
        for line, content in zip(message.readable.split("\n"), quotations.lines_of(message), strict=True):
            if not content:
                yield Line(line)
            elif is_whole or quotations.stands_in(content, own):
                yield Line(line, "here", [_span(content, line)])
            elif self.holds(content):
                yield Line(line, "elsewhere", [_span(content, line)])
            else:
                spans = _merged(sorted(_span(piece, line) for piece in fragments if piece in line))
                yield Line(line, "partly" if spans else "no", spans)

    def _quoted(self, index: int) -> list[str]:
        """What the digest, and then what the notes, quote from a message's turn."""
        row = self.rows[index]
        return [quotations.of_turn(own, row.turn, row.voice) for own in self._quotations.values()]

    def _is_whole(self, index: int) -> bool:
        return index in self._in_place and self._in_place[index].key == self.before[index].key

    @cached_property
    def _in_place(self) -> dict[int, Message]:
        return {index: after for index, _, after in self.changes if after and index is not None}

    @cached_property
    def _text(self) -> str:
        return "\n".join(place.text for place in self.places)

    @cached_property
    def _words(self) -> set[str]:
        """Most archived lines have a word that the prompt lacks, which is far quicker to tell."""
        return set(_WORDS.findall(self._text))

    @cached_property
    def _quotations(self) -> dict[str, dict[int, str]]:
        found = {zone: defaultdict[int, str](str) for zone in ("digest", "note")}
        for zone, _, text in self.places:
            for turn, quotation in quotations.by_turn(text).items() if zone in found else ():
                found[zone][turn] += f"{quotation}\n"
        return dict(found)


def _split(before: Message | None, after: Message) -> tuple[str, str]:
    """A forwarded message's own text, and the digest or the notes that ride on it."""
    if before is None:
        return "", after.readable
    if after.text.startswith(before.text):
        end = len(before.text)
    else:
        # The markers of an extract name its handle.
        marks = (mark for mark in _MARK.finditer(after.text) if before.handle not in mark[0])
        end = next((mark.start() for mark in marks), len(after.text))
    return after.text[:end] + after.readable[len(after.text) :], after.text[end:].lstrip("\n")


def _span(piece: str, line: str) -> tuple[int, int]:
    start = line.rindex(piece)
    return start, start + len(piece)


def _merged(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Each of them is verbatim, so of two that overlap only the rest of the second is added."""
    merged, reached = list[tuple[int, int]](), 0
    for start, stop in spans:
        if stop > reached:
            merged.append((max(start, reached), stop))
            reached = stop
    return merged
