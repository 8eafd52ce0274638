"""Pages and sums of the log, in SQL that both SQLite and PostgreSQL accept."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from graticule.store.records import Record
from graticule.store.store import Store

NEWEST = 2**63 - 1
"""A sequence number after all others."""
OUTCOMES = {
    "ok": "status BETWEEN 200 AND 299",
    "failed": "status >= 300",
    "pending": "status IS NULL",
    "shadow": "shadow = 1",
}
_UNSETTLED = 500
"""How far back from the newest request `pulse` looks for replies that have come in."""


class Sql(NamedTuple):
    text: str
    values: Sequence[object] = ()


@dataclass(frozen=True)
class Filter:
    """Every condition that is set must hold."""

    conversations: Sequence[str] = ()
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


class Basis(StrEnum):
    """What is known of a request's bill."""

    UNPAID = "unpaid"
    """It failed, or has had no answer yet."""
    SHADOW = "shadow"
    ESTIMATED = "estimated"
    """The upstream reported no usage."""
    CACHED = "cached"
    UNCACHED = "uncached"
    """It reported usage: with caching somewhere in this conversation, or with none at all."""


class Sums(NamedTuple):
    """Over requests that are alike in the first five fields. Tokens are the upstream's, where it counted."""

    conversation: str
    model: str
    action: str
    inner: bool
    basis: Basis
    requests: int
    failed: int
    before: float
    before_cached: float
    after: float
    after_cached: float
    after_written: float


class Span(NamedTuple):
    conversation: str
    first: int
    last: int
    """Sequence numbers."""


# The upstream counts only what was forwarded, so the original is scaled by how far its count was from ours.
_SUMS = """
    SELECT label, model, action, is_round, basis, count(*), sum(failed),
        sum(tokens_before * factor), sum(cached_before * factor), sum(sent), sum(sent_cached), sum(sent_written)
    FROM (
        SELECT {label} AS label, model, action, tokens_before, cached_before,
            CASE WHEN parent IS NULL THEN 0 ELSE 1 END AS is_round,
            CASE WHEN status >= 300 THEN 1 ELSE 0 END AS failed,
            CASE WHEN status IS NULL OR status >= 300 THEN 'unpaid'
                WHEN shadow = 1 THEN 'shadow'
                WHEN coalesce(usage_prompt, 0) = 0 THEN 'estimated'
                WHEN usage_cached > 0 OR conversation IN (
                    SELECT conversation FROM requests WHERE (usage_cached > 0 OR usage_written > 0) AND {scope}
                ) THEN 'cached'
                ELSE 'uncached' END AS basis,
            CASE WHEN {reported} THEN 1.0 * usage_prompt / tokens_after ELSE 1 END AS factor,
            CASE WHEN {reported} THEN usage_prompt ELSE tokens_after END AS sent,
            CASE WHEN {reported} THEN coalesce(usage_cached, 0) ELSE cached_after END AS sent_cached,
            CASE WHEN {reported} THEN coalesce(usage_written, 0) ELSE 0 END AS sent_written
        FROM requests WHERE {chosen}
    ) AS bills
    GROUP BY label, model, action, is_round, basis
"""


def sums(store: Store, chosen: Filter, *, by_conversation: bool = False) -> list[Sums]:
    # Whether an upstream caches is judged on the whole conversation, or a filter would change the prices.
    scope, where = Filter(chosen.conversations).sql(), chosen.sql()
    query = _SUMS.format(
        label="conversation" if by_conversation else "''",
        reported="shadow = 0 AND usage_prompt > 0 AND tokens_after > 0",
        scope=scope.text,
        chosen=where.text,
    )
    return [
        Sums(label, model, action, bool(inner), Basis(basis), int(count), int(failed), *map(float, tokens))
        for label, model, action, inner, basis, count, failed, *tokens in _fetch(
            store, query, *scope.values, *where.values
        )
    ]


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


def neighbours(store: Store, conversation: str, seq: int) -> tuple[str | None, str | None]:
    """The ids of the requests just before and after this one."""
    query = "SELECT id FROM requests WHERE conversation = ? AND seq {} ? ORDER BY seq {} LIMIT 1"
    earlier, later = (
        _fetch(store, query.format(*side), conversation, seq) for side in (("<", "DESC"), (">", "ASC"))
    )
    return earlier[0][0] if earlier else None, later[0][0] if later else None


def conversations(store: Store, chosen: Filter, limit: int, before: int = NEWEST) -> list[Span]:
    """The most recently active first."""
    where = chosen.sql()
    query = f"""
        SELECT conversation, min(seq), max(seq) FROM requests WHERE {where.text} AND conversation <> ''
        GROUP BY conversation HAVING max(seq) < ? ORDER BY max(seq) DESC LIMIT ?"""
    return [Span(*row) for row in _fetch(store, query, *where.values, before, limit)]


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
