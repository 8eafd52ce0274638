"""A request's array, read into parts. A resent history is recognised a page at a time, by its bytes."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple

from msgspec import Raw

from graticule.core.caches import LRU, SMALL_ENTRY
from graticule.core.conversation import Message, Role
from graticule.wire.document import fields_of, without_first_item
from graticule.wire.pieces import Piece, Pieces

_PAGE = 32
_OPENING, _ENDING = 128, 8
"""The bytes by which a page is guessed at, before its hash settles it."""
_LOOKALIKES = 256
"""Pages that open alike, as first pages do under one system prompt."""
_COMMA = re.compile(rb"[ \t\r\n]{0,30},[ \t\r\n]{0,30}")
_STAND_IN = b'"%s"' % secrets.token_hex(16).encode()


class Part(NamedTuple):
    """A message as one piece gives it."""

    message: Message
    opens: tuple[str, ...] = ()
    closes: tuple[str, ...] = ()
    """The ids of calls whose result may come after the model's next message."""
    feature: str = ""
    """Something in it that concerns the whole request, under a name that the dialect knows."""
    detaches: tuple[str, ...] = ()
    """The ids of calls that run on beside the conversation, so that no exchange waits for them."""


@dataclass
class Listing:
    keys: list[bytes] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    """Of each piece. A size includes the separator."""
    separator: bytes = b""
    marked: list[int] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """The piece at which each part begins."""
    features: set[str] = field(default_factory=set)
    has_links: bool = False
    has_sources: bool = False

    def add(self, part: Part, place: int) -> None:
        self.parts.append(part)
        self.places.append(place)
        self.features.add(part.feature)
        self.has_links |= bool(part.opens or part.detaches)
        self.has_sources |= bool(part.message.sources)

    def extend(self, page: Listing) -> None:
        self.keys += page.keys
        self.sizes += page.sizes
        self.separator = page.separator
        self.marked += page.marked
        self.parts += page.parts
        self.places += page.places
        self.features |= page.features
        self.has_links |= page.has_links
        self.has_sources |= page.has_sources

    def messages(self) -> list[Message]:
        return list(_linked(self.parts)) if self.has_links else [part.message for part in self.parts]


class Opened(NamedTuple):
    """A body whose known pages have been taken in, and left out of its fields."""

    body: bytes
    fields: dict[str, Raw]
    start: int
    stop: int
    """Where those pages lie."""
    known: Listing
    rest: list[Raw] | None = None
    """The items after them, if there are any such pages."""


class Reader:
    def __init__(self, array: str, read: Callable[[Piece, int], tuple[Part, ...]], cached_bytes: int) -> None:
        self._array, self._read = array, read
        self._start = re.compile(rb'"%s"\s{0,9}:\s{0,9}\[\s{0,30}' % array.encode())
        self._pages: LRU[tuple[int, bytes], Listing] = LRU(cached_bytes)
        self._lookalikes: LRU[tuple[int, bytes], tuple[tuple[int, bytes], ...]] = LRU(cached_bytes // 20)
        # Pieces by themselves serve only a history's last page, and those after an edit.
        self._parts: LRU[bytes, tuple[Part, ...]] = LRU(cached_bytes // 4)

    def open(self, body: bytes) -> Opened:
        """Known pages are only hashed, which is several times faster than even skipping over them as JSON."""
        start = stop = found.end() if (found := self._start.search(body)) else 0
        known = Listing()
        while found and (page := self._page_at(body, stop, len(known.keys))):
            if known.keys and page.separator != known.separator:
                break
            known.extend(page)
            stop += sum(page.sizes)
        # The stand-in comes out as the first item only if the pages really stood there.
        abridged = b"".join((body[:start], _STAND_IN, b",", body[stop:])) if known.keys else None
        if abridged and (opened := without_first_item(abridged, self._array, _STAND_IN)):
            return Opened(body, opened[0], start, stop, known, opened[1])
        return Opened(body, fields_of(body), start, start, Listing())

    def read(self, opened: Opened, items: Sequence[Raw]) -> tuple[Pieces, Listing]:
        """`items` are those that follow the known pages."""
        source, start, stop, whole = opened.body, opened.start, opened.stop, opened.known
        datas = list(map(bytes, items))
        comma = _COMMA.match(source, stop + len(datas[0])) if datas else None
        separator = whole.separator or (comma[0] if comma else b",")
        if not source.startswith(joined := separator.join(datas), stop):
            # They are spaced unevenly, or had to be spelled anew.
            source, start = source[start:stop] + joined, 0
        for first in range(0, len(datas), _PAGE):
            whole.extend(self._page(datas[first : first + _PAGE], len(whole.keys), separator))
        return Pieces.at(source, start, whole.keys, whole.sizes, separator), whole

    def grouped(self, listing: Listing) -> Listing:
        """With each run of the model's parts as one."""
        grouped = replace(listing, parts=[], places=[])
        runs = groupby(
            zip(listing.parts, listing.places, strict=True),
            lambda pair: pair[0].message.role is Role.ASSISTANT,
        )
        for by_the_model, run in runs:
            parts, places = zip(*run, strict=True)
            if by_the_model and len(parts) > 1:
                key = sha256(b"".join([part.message.key for part in parts])).digest()
                parts, places = self.cached(key, partial(_joined, key, parts)), places[:1]
            grouped.parts += parts
            grouped.places += places
        return grouped

    def cached(self, key: bytes, read: Callable[[], tuple[Part, ...]]) -> tuple[Part, ...]:
        if (parts := self._parts.get(key)) is None:
            self._parts.put(key, parts := read(), _weight(parts))
        return parts

    def _page_at(self, body: bytes, start: int, place: int) -> Listing | None:
        running, hashed, view = sha256(), start, memoryview(body)
        for size, ending in sorted(self._lookalikes.get((place, body[start : start + _OPENING])) or ()):
            if body.startswith(ending, start + size - _ENDING):
                running.update(view[hashed : (hashed := start + size)])
                if page := self._pages.get((place, running.digest())):
                    return page
        return None

    def _page(self, datas: list[bytes], place: int, separator: bytes) -> Listing:
        if len(datas) < _PAGE:
            return self._listed(datas, place, separator)
        data = separator.join([*datas, b""])
        if (page := self._pages.get(key := (place, sha256(data).digest()))) is None:
            self._pages.put(key, page := self._listed(datas, place, separator), _weight(page.parts))
        opening, shape = (place, data[:_OPENING]), (len(data), data[-_ENDING:])
        if shape not in (alike := self._lookalikes.get(opening) or ()):
            alike = (shape, *alike[: _LOOKALIKES - 1])
            self._lookalikes.put(opening, alike, SMALL_ENTRY * len(alike))
        return page

    def _listed(self, datas: list[bytes], start: int, separator: bytes) -> Listing:
        page = Listing(separator=separator)
        for place, data in enumerate(datas, start):
            piece = Piece.of(data)
            page.keys.append(piece.key)
            page.sizes.append(len(data) + len(separator))
            if piece.may_be_marked:
                page.marked.append(place)
            for part in self.cached(piece.key, partial(self._read, piece, place)):
                page.add(part, place)
        return page


def _joined(key: bytes, parts: Sequence[Part]) -> tuple[Part, ...]:
    messages = [part.message for part in parts]
    message = Message(
        key=key,
        role=Role.ASSISTANT,
        text="\n".join(message.text for message in messages if message.text),
        tokens=sum(message.tokens for message in messages),
        text_tokens=sum(message.text_tokens for message in messages),
        calls=tuple(call for message in messages for call in message.calls),
        loads=tuple(name for message in messages for name in message.loads),
    )
    opens = tuple(name for part in parts for name in part.opens)
    closes = tuple(name for part in parts for name in part.closes)
    return (Part(message, opens, closes, detaches=tuple(name for part in parts for name in part.detaches)),)


def _weight(parts: Sequence[Part]) -> int:
    return sum(
        500 + len(message.full_text) + sum(len(call.arguments) for call in message.calls)
        for message, *_ in parts
    )


def _linked(parts: Sequence[Part]) -> Iterator[Message]:
    """Marks each assistant message that comes while an earlier call still waits for its result, and late results.

    A call holds the exchange open only until the user speaks, since its result may never come.
    """
    waiting: dict[str, int] = {}
    overdue: dict[str | None, int] = {}
    last_reply = 0
    for position, (message, opens, closes, _, detaches) in enumerate(parts):
        asker = last_reply = position if message.role is Role.ASSISTANT else last_reply
        if waiting and message.role is Role.USER:
            overdue.update(waiting.items())
            waiting.clear()
        if waiting and message.role is Role.ASSISTANT:
            yield replace(message, joins=True)
        elif message.answers in overdue and message.answers not in waiting:
            asker = overdue.pop(message.answers)
            yield replace(message, late=position - asker)
        else:
            yield message
        for name in opens:
            waiting[name] = position
        for name in closes:
            waiting.pop(name, None)
        for name in detaches:
            overdue[name] = asker
