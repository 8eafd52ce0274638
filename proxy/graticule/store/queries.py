"""Pages and sums of the log, in SQL that both SQLite and PostgreSQL accept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from graticule.core.conversation import HANDLE_LENGTH
from graticule.store import archive
from graticule.store.records import Record, StoreError
from graticule.store.store import Store
from graticule.store.sums import SUMS, Sums

NEWEST = 2**63 - 1
"""A sequence number after all others."""
OUTCOMES = {
    "ok": "status BETWEEN 200 AND 299",
    "failed": "status >= 300",
    "pending": "status IS NULL",
    "shadow": "shadow = 1",
}
_PAGE = 5000
_UNSETTLED = 500
"""How far back from the newest request `pulse` looks for replies that have come in."""


class Sql(NamedTuple):
    text: str
    values: Sequence[object] = ()


@dataclass(frozen=True)
class Filter:
    """Every condition that is set must hold."""

    conversations: Sequence[str] = ()
    caller: str = ""
    request: str = ""
    """This request and its inner rounds."""
    model: str = ""
    action: str = ""
    outcome: str = ""
    since: float = 0
    text: str = ""
    """The start of a request's or a conversation's id, or part of a model's name."""

    def sql(self) -> Sql:
        like = re.sub(r"[!%_]", r"!\g<0>", self.text.lower()) + "%"
        named = "(id LIKE ? ESCAPE '!' OR conversation LIKE ? ESCAPE '!' OR lower(model) LIKE ? ESCAPE '!')"
        conditions: tuple[tuple[object, str, Sequence[object]], ...] = (
            (self.conversations, f"conversation IN ({_marks(self.conversations)})", self.conversations),
            (self.caller, "caller = ?", [self.caller]),
            (self.request, "(id = ? OR parent = ?)", [self.request] * 2),
            (self.model, "model = ?", [self.model]),
            (self.action, "action = ?", [self.action]),
            (self.outcome, OUTCOMES.get(self.outcome, ""), []),
            (self.since, "time >= ?", [self.since]),
            (self.text, named, [like, like, f"%{like}"]),
        )
        chosen = [Sql(text, values) for given, text, values in conditions if given]
        return Sql(
            " AND ".join(part.text for part in chosen) or "1 = 1",
            [value for part in chosen for value in part.values],
        )


class ConversationSpan(NamedTuple):
    conversation: str
    first: int
    last: int
    """Sequence numbers."""


class Hit(NamedTuple):
    handle: str
    conversation: str


def hits(store: Store, text: str) -> list[Hit]:
    """All the archived messages that match, best first."""
    with store.db() as db:
        found = archive.matching(db, "key, conversation", text, NEWEST, None)
    return [Hit(key.hex()[:HANDLE_LENGTH], conversation) for key, conversation in found]


def sums(store: Store, chosen: Filter, *, by_conversation: bool = False) -> list[Sums]:
    # Whether an upstream caches is judged on the whole conversation, or a filter would change the prices.
    scope, where = Filter(chosen.conversations).sql(), chosen.sql()
    query = SUMS.format(
        label="conversation" if by_conversation else "''", scope=scope.text, chosen=where.text
    )
    return [Sums.of_row(row) for row in _fetch(store, query, *scope.values, *where.values)]


class Figures(msgspec.Struct):
    """What a record holds and no column does."""

    parent: str | None = None
    usage: dict[str, int] | None = None
    timings_ms: dict[str, float] = {}
    unbounded: str | None = None


def figures(store: Store) -> Iterator[Figures]:
    """Of every request, a page at a time."""
    query, seq = f"SELECT seq, record FROM requests WHERE seq > ? ORDER BY seq LIMIT {_PAGE}", 0
    while rows := _fetch(store, query, seq):
        yield from (_figures(data) for _, data in rows)
        seq = rows[-1][0]


def callers(store: Store) -> list[str]:
    """Two at most, which tells whether there is only one."""
    query = "SELECT caller FROM requests WHERE conversation <> '' UNION SELECT caller FROM memories LIMIT 2"
    return [caller for (caller,) in _fetch(store, query)]


def caller_of(store: Store, request_id: str) -> str:
    for (caller,) in _fetch(store, "SELECT caller FROM requests WHERE id = ?", request_id):
        return str(caller)
    raise StoreError(f"request {request_id} is no longer in the log")


def requests(store: Store, chosen: Filter, limit: int, before: int = NEWEST) -> list[tuple[int, Record]]:
    """Newest first, each with its sequence number."""
    where = chosen.sql()
    query = f"SELECT seq, record FROM requests WHERE {where.text} AND seq < ? ORDER BY seq DESC LIMIT ?"
    return [(seq, _record(data)) for seq, data in _fetch(store, query, *where.values, before, limit)]


def request(store: Store, request_id: str) -> tuple[int, Record] | None:
    rows = _fetch(store, "SELECT seq, record FROM requests WHERE id = ?", request_id)
    return (rows[0][0], _record(rows[0][1])) if rows else None


def at(store: Store, numbers: Sequence[int]) -> dict[int, Record]:
    query = f"SELECT seq, record FROM requests WHERE seq IN ({_marks(numbers)})"
    return {seq: _record(data) for seq, data in _fetch(store, query, *numbers)} if numbers else {}


def own_ids(store: Store, conversation: str, seq: int, reach: int) -> tuple[list[str], list[str]]:
    """Of the client's own requests before this one and after it, the nearest first. Some have no conversation."""
    query = "SELECT id FROM requests WHERE conversation = ? AND parent IS NULL AND seq {} ? ORDER BY seq {} LIMIT ?"
    earlier, later = (
        [
            name
            for (name,) in _fetch(store, query.format(*side), conversation, seq, reach if conversation else 0)
        ]
        for side in (("<", "DESC"), (">", "ASC"))
    )
    return earlier, later


def ends(store: Store, conversation: str) -> tuple[Record, Record] | None:
    """The client's first request and its last."""
    query = "SELECT min(seq), max(seq) FROM requests WHERE conversation = ? AND parent IS NULL"
    first, last = _fetch(store, query, conversation)[0]
    found = at(store, [first, last]) if first else {}
    return (found[first], found[last]) if first in found and last in found else None


def turn_of(store: Store, record: Record) -> int:
    if record.turn is not None:
        return record.turn
    rows = store.rows(record.id)
    return rows[-1].turn if rows else 0


def conversations(store: Store, chosen: Filter, limit: int, before: int = NEWEST) -> list[ConversationSpan]:
    """The most recently active first."""
    where = chosen.sql()
    query = f"""
        SELECT conversation, min(seq), max(seq) FROM requests WHERE {where.text} AND conversation <> ''
        GROUP BY conversation HAVING max(seq) < ? ORDER BY max(seq) DESC LIMIT ?"""
    return [ConversationSpan(*row) for row in _fetch(store, query, *where.values, before, limit)]


def models(store: Store) -> list[str]:
    query = "SELECT DISTINCT model FROM requests WHERE model <> '' ORDER BY model LIMIT 200"
    return [model for (model,) in _fetch(store, query)]


def pulse(store: Store) -> str:
    """Changes when a request arrives, is answered or expires, and reads only the ends of the log."""
    query = f"""
        SELECT (SELECT min(seq) FROM requests), max(seq), count(status) FROM requests
        WHERE seq > (SELECT max(seq) FROM requests) - {_UNSETTLED}"""
    return "-".join(str(value or 0) for value in _fetch(store, query)[0])


def _fetch(store: Store, query: str, *values: object) -> list[Any]:
    with store.db() as db:
        return db.execute(query, values).fetchall()


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


_record = msgspec.json.Decoder(Record).decode
_figures = msgspec.json.Decoder(Figures).decode
