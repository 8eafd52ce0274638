"""A rewrite as the log has it: a record, and for each message a row with its tier, fate and reason."""

from __future__ import annotations

import secrets
import time
from hashlib import sha256
from itertools import accumulate

from graticule.core.conversation import Message, Role
from graticule.core.draft import BY_ROLE
from graticule.core.lru import LRU
from graticule.core.view import Entry, Fate, Item, View
from graticule.settings.routes import Route
from graticule.store.records import Happening, Record, Row
from graticule.wire.request import Request

_PAGE, _CACHED_TOKENS = 32, 10_000_000


def bare_record(action: str, dialect: str) -> Record:
    return Record(id=secrets.token_hex(6), time=time.time(), action=action, dialect=dialect)


def conversation_of(request: Request, caller: str) -> bytes:
    """Requests that open alike count as one conversation."""
    history = request.history
    opening = next((i for i, message in enumerate(history) if i and message.role is Role.ASSISTANT), None)
    return sha256(caller.encode() + b"".join(message.key for message in history[:opening])).digest()


def new_record(action: str, request: Request, route: Route, caller: str) -> Record:
    record = bare_record(action, request.dialect)
    record.model, record.policy, record.shadow = printable(request.model), route.policy_name, route.shadow
    record.conversation = conversation_of(request, caller).hex()[:12]
    record.events = [Happening(0, "wire", "warning", notice) for notice in request.notices]
    return record


def printable(text: str, most: int = 500) -> str:
    """Fit for a record: short, and without the lone surrogates that JSON encoders refuse."""
    return text[:most].encode("utf-8", "replace").decode()


class Rows:
    """Between collections only the last rows change, so the others are kept, a page at a time."""

    def __init__(self) -> None:
        self._pages: LRU[tuple[int, bytes, bytes], tuple[object, list[Row]]] = LRU(_CACHED_TOKENS)

    def __call__(self, request: Request, view: View | None) -> list[Row]:
        """Without a view, nothing was classified or cut."""
        rows, history = [_plain(message, 0) for message in request.head], request.history
        if view is None:
            turns = accumulate(message.role is Role.ASSISTANT for message in history)
            return rows + [_plain(message, int(turn)) for message, turn in zip(history, turns, strict=True)]
        for start in range(0, len(history), _PAGE):
            messages, items = history[start : start + _PAGE], view.items[start : start + _PAGE]
            entries = list(map(view.entries.get, range(start, start + len(items))))
            key, sources = (start, messages[0].key, messages[-1].key), (messages, items, entries)
            page = self._pages.get(key)
            if page is None or page[0] != sources:
                page = sources, list(map(_row, messages, items, entries))
                if len(items) == _PAGE:
                    self._pages.put(key, page, sum(100 + message.tokens for message in messages))
            rows += page[1]
        return rows


def _row(message: Message, item: Item, entry: Entry | None) -> Row:
    turn, _, _, label, fate, stage, why = item
    reason = f"{label.why}; {why}" if why else label.why
    if entry and (entry.suffix or entry.reminder):
        reason += "; carries added text"
    after = entry.tokens if entry else 0
    return Row(
        message.handle,
        message.role,
        turn,
        label.voice,
        label.tier,
        fate,
        stage,
        reason,
        message.tokens,
        after,
    )


def _plain(message: Message, turn: int) -> Row:
    voice, tier, why = BY_ROLE[message.role]
    return Row(
        message.handle, message.role, turn, voice, tier, Fate.KEPT, "", why, message.tokens, message.tokens
    )
