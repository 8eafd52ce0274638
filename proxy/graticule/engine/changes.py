"""Pairs the messages of a request with those that were forwarded, for a person to compare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from graticule.core.conversation import Message
from graticule.store.records import Row
from graticule.wire import dialects


class Change(NamedTuple):
    row: int | None
    """None if the message is one that the rewrite added."""
    before: Message | None
    after: Message | None


def messages_in(body: bytes, dialect: str) -> list[Message]:
    request = dialects(count=len)[dialect].parse(body)
    return [*request.head, *request.history]


def paired(before: Sequence[Message], after: Sequence[Message], rows: Sequence[Row]) -> Iterator[Change]:
    """In the order of the original, with each added message after the one that it follows."""
    kept = [index for index, row in enumerate(rows) if row.tokens_after]
    sources = _sources([(index, before[index]) for index in kept], after)
    forwarded = {index: message for index, message in zip(sources, after, strict=True) if index is not None}
    added: dict[int, list[Message]] = {}
    last = -1
    for source, message in zip(sources, after, strict=True):
        if source is None:
            added.setdefault(last, []).append(message)
        else:
            last = source
    for index in range(-1, len(before)):
        if index >= 0:
            yield Change(index, before[index], forwarded.get(index))
        yield from (Change(None, None, message) for message in added.get(index, ()))


def _sources(kept: list[tuple[int, Message]], after: Sequence[Message]) -> list[int | None]:
    """Unchanged messages pair by identity. An edited one is the next unpaired of its role and calls."""
    places: dict[bytes, list[int]] = {}
    for index, message in reversed(kept):
        places.setdefault(message.key, []).append(index)
    sources = [places[m.key].pop() if places.get(m.key) else None for m in after]
    taken = set(sources)
    waiting = [(index, message) for index, message in kept if index not in taken]
    for order, message in enumerate(after):
        if sources[order] is not None:
            continue
        # Order is kept, so a note with a message of its own cannot stand for a later user message.
        limit = next((source for source in sources[order:] if source is not None), inf)
        alike = (pair for pair in waiting if pair[0] < limit and _shape(pair[1]) == _shape(message))
        if pair := next(alike, None):
            waiting.remove(pair)
            sources[order] = pair[0]
    return sources


def _shape(message: Message) -> object:
    return message.role, message.answers, message.calls
