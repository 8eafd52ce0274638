"""A request's array, read into parts. A resent history is recognised a page at a time, by its bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from msgspec import Raw

from graticule.core.conversation import Message, Role
from graticule.core.lru import LRU
from graticule.wire.request import Piece

_PAGE = 16


class Part(NamedTuple):
    """A message as one piece gives it."""

    message: Message
    opens: tuple[str, ...] = ()
    closes: tuple[str, ...] = ()
    """The ids of calls whose result may come after the model's next message."""
    feature: str = ""
    """Something in it that concerns the whole request, under a name that the dialect knows."""


@dataclass
class Listing:
    keys: list[bytes] = field(default_factory=list)
    """Of each piece."""
    parts: list[Part] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """The piece at which each part begins."""
    marked: list[int] = field(default_factory=list)

    def messages(self) -> list[Message]:
        has_links = any([part.opens for part in self.parts])  # noqa: C419 (a list is twice as fast)
        return list(_linked(self.parts)) if has_links else [part.message for part in self.parts]


class Reader:
    def __init__(self, read: Callable[[Piece, int], tuple[Part, ...]], cached_bytes: int) -> None:
        self._read = read
        self._pages: LRU[bytes, Listing] = LRU(cached_bytes)
        # Pieces by themselves serve only a history's last page, and those after an edit.
        self._parts: LRU[bytes, tuple[Part, ...]] = LRU(cached_bytes // 10)

    def __call__(self, items: Sequence[Raw]) -> tuple[list[Piece], Listing]:
        datas, whole = list(map(bytes, items)), Listing()
        for start in range(0, len(datas), _PAGE):
            page = self._page(datas[start : start + _PAGE], start)
            whole.keys += page.keys
            whole.parts += page.parts
            whole.places += page.places
            whole.marked += page.marked
        return [tuple.__new__(Piece, pair) for pair in zip(whole.keys, datas, strict=True)], whole

    def cached(self, key: bytes, read: Callable[[], tuple[Part, ...]]) -> tuple[Part, ...]:
        if (parts := self._parts.get(key)) is None:
            self._parts.put(key, parts := read(), _weight(parts))
        return parts

    def _page(self, datas: list[bytes], start: int) -> Listing:
        key = sha256(b"\0".join(datas)).digest() + b"%d" % start if len(datas) == _PAGE else None
        if key and (page := self._pages.get(key)):
            return page
        page = Listing()
        for place, data in enumerate(datas, start):
            piece = Piece.of(data)
            parts = self.cached(piece.key, partial(self._read, piece, place))
            page.keys.append(piece.key)
            page.marked += [place] * piece.may_be_marked
            page.parts += parts
            page.places += [place] * len(parts)
        if key:
            self._pages.put(key, page, _weight(page.parts))
        return page


def _weight(parts: Sequence[Part]) -> int:
    return sum(
        500 + len(message.text) + sum(len(call.arguments) for call in message.calls) for message, *_ in parts
    )


def _linked(parts: Sequence[Part]) -> Iterator[Message]:
    """Marks each assistant message that comes while an earlier call still waits for its result."""
    waiting: set[str] = set()
    for message, opens, closes, _ in parts:
        if message.role is Role.USER:
            waiting.clear()
        yield replace(message, joins=True) if waiting and message.role is Role.ASSISTANT else message
        waiting.update(opens)
        waiting.difference_update(closes)
