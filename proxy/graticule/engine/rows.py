"""A rewrite as the log has it: a record, and for each message a row with its tier, fate and reason."""

from __future__ import annotations

import secrets
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from itertools import accumulate
from operator import attrgetter

from graticule.core.caches import LRU, ROW_BYTES
from graticule.core.conversation import Message, Role
from graticule.core.draft import BY_ROLE
from graticule.core.view import NO_MESSAGE, Entry, Fate, Item, View
from graticule.engine import quotations
from graticule.settings.routes import Route
from graticule.store.records import LoggedEvent, Record, Row
from graticule.wire.request import Request

_PAGE = 32
_BY_THE_TEXT = {
    Fate.ARCHIVED: "the digest has none of its lines",
    Fate.DIGESTED: "the digest quotes it",
    Fate.RECALLED: "a note brought it back",
}
"""Added to the reason, where the forwarded text gives a message another fate than the stages did."""


def bare_record(action: str, dialect: str) -> Record:
    return Record(id=secrets.token_hex(6), time=time.time(), action=action, dialect=dialect)


def conversation_of(request: Request, caller: str) -> bytes:
    """The same for all requests that open alike. `lineage.py` tells them apart."""
    history = request.history
    opening = next((i for i, message in enumerate(history) if i and message.role is Role.ASSISTANT), None)
    return sha256(caller.encode() + b"".join(message.key for message in history[:opening])).digest()


def new_record(action: str, request: Request, route: Route, caller: str) -> Record:
    record = bare_record(action, request.dialect)
    record.model, record.policy, record.shadow = printable(request.model), route.policy_name, route.shadow
    record.conversation = conversation_of(request, caller).hex()[:12]
    record.budget_setting = route.budget
    record.events = [LoggedEvent(0, "wire", "warning", notice) for notice in request.notices]
    return record


def printable(text: str, most: int = 500) -> str:
    """Fit for a record: short, and without the lone surrogates that JSON encoders refuse."""
    return text[:most].encode("utf-8", "replace").decode()


class Rows:
    """Between collections only the last rows change, so the others are kept, a page at a time."""

    def __init__(self) -> None:
        self._pages: LRU[tuple[int, bytes, bytes], tuple[object, list[Row]]] = LRU(ROW_BYTES)
        self._quoted: LRU[int, tuple[Entry, Counter[int]]] = LRU(ROW_BYTES // 10)

    def __call__(self, request: Request, view: View | None) -> list[Row]:
        """Without a view, nothing was classified or cut."""
        rows, history = [_plain(message, 0) for message in request.head], request.history
        if view is None:
            turns = accumulate(message.role is Role.ASSISTANT for message in history)
            return rows + [_plain(message, int(turn)) for message, turn in zip(history, turns, strict=True)]
        shown: dict[int, Entry | Fate] = {**self._fates_outside(history, view), **view.entries}
        for start in range(0, len(history), _PAGE):
            messages, items = history[start : start + _PAGE], view.items[start : start + _PAGE]
            entries = list(map(shown.get, range(start, start + len(items))))
            key, sources = (start, messages[0].key, messages[-1].key), (messages, items, entries)
            page = self._pages.get(key)
            if page is None or page[0] != sources:
                page = sources, list(map(_row, messages, items, entries))
                if len(items) == _PAGE:
                    self._pages.put(key, page, sum(400 + 4 * message.tokens for message in messages))
            rows += page[1]
        return rows

    def _fates_outside(self, history: Sequence[Message], view: View) -> dict[int, Fate]:
        """Of the messages that the digest or a note quotes."""
        digest, notes = Counter[int](), Counter[int]()
        for entry in [entry for entry in view.entries.values() if entry.suffix or entry.reminder]:
            # An entry's identity stands for the history up to it. The cache holds it, so that none is reused.
            if (known := self._quoted.get(id(entry))) is None:
                known = entry, _amounts(f"{entry.suffix}\n{entry.reminder}", history, view)
                self._quoted.put(id(entry), known, 500 + len(entry.suffix) + 100 * len(known[1]))
            is_opening = entry.position == NO_MESSAGE or not view.items[entry.position].turn
            (digest if is_opening else notes).update(known[1])
        recalled = {
            position: quotations.fate_outside(digest[position], own) for position, own in notes.items()
        }
        return dict.fromkeys(digest, Fate.DIGESTED) | recalled


def _amounts(added: str, history: Sequence[Message], view: View) -> Counter[int]:
    """How much of each message that has left stands in this text."""
    quoted, items, positions = quotations.by_turn(added), view.items, set[int]()
    for turn in quoted:
        start, stop = (bisect_left(items, own, key=attrgetter("turn")) for own in (turn, turn + 1))
        positions.update(range(len(items)) if turn == quotations.ANY_TURN else range(start, stop))

    @cache
    def quotation(turn: int, voice: str) -> quotations.Quotation:
        return quotations.Quotation(quotations.of_turn(quoted, turn, voice))

    amounts = Counter[int]()
    for position in positions - view.entries.keys():
        item = items[position]
        amounts[position] = quotation(item.turn, item.label.voice).amount(history[position])
    return +amounts


def _row(message: Message, item: Item, shown: Entry | Fate | None) -> Row:
    turn, _, _, label, fate, stage, why = item
    reason, after = f"{label.why}; {why}" if why else label.why, 0
    if isinstance(shown, Entry):
        after = shown.tokens
        if shown.suffix or shown.reminder:
            reason += "; carries added text"
    elif fate is not (shown or Fate.ARCHIVED):
        fate = shown or Fate.ARCHIVED
        reason += f"; {_BY_THE_TEXT[fate]}"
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
