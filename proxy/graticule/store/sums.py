"""Token counts that can be priced, added up: by the database over the log, and by `Tally` as requests end.

Each turns a request into the same `Sums`, and a property test holds them to that.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from operator import add
from typing import Any, NamedTuple

from graticule.store.records import REWRITTEN, SIGNS, Record

_HOUR = 3600
_MISS = 0.5
"""A prompt that extends the last has missed the cache if less than this share of that was read from it."""
_KEY = 6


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
    """Over requests that are alike in the first six fields. Tokens are the upstream's, where it counted."""

    conversation: str
    model: str
    action: str
    inner: bool
    basis: Basis
    hourly: bool
    """Whether they asked for a cache that lasts an hour or more."""
    requests: int
    failed: int
    before: float
    before_cached: float
    before_written: float
    after: float
    after_cached: float
    after_written: float
    output: float
    """Of briefs and withheld replies, which nobody would have asked for without the proxy."""
    signs: tuple[int, ...]

    @classmethod
    def of_row(cls, row: Sequence[Any]) -> Sums:
        label, model, action, inner, basis, hourly, count, failed, *tokens = row[: -len(SIGNS)]
        key = label, model, action, bool(inner), Basis(basis), bool(hourly)
        signs = tuple(map(int, row[-len(SIGNS) :]))
        return cls._make((*key, int(count), int(failed), *map(float, tokens), signs))


# The upstream counts only what was forwarded, so the original is scaled by how far its count was from ours.
# A miss on a prompt that only grew is the provider's doing, and would have hit the original too.
SUMS = f"""
    SELECT label, model, action, is_inner, basis, hourly, count(*), sum(failed),
        sum(original), sum(original_cached),
        sum(CASE WHEN sent_written > 0 THEN original - original_cached ELSE 0 END),
        sum(sent), sum(sent_cached), sum(sent_written), sum(brief_output),
        {", ".join(f"sum({sign})" for sign in SIGNS)}
    FROM (
        SELECT *, CASE WHEN held > sent_cached THEN held WHEN sent_cached < original THEN sent_cached
            ELSE original END AS original_cached
        FROM (
            SELECT *,
                CASE WHEN reported THEN usage_prompt ELSE tokens_after END AS sent,
                CASE WHEN reported THEN coalesce(usage_cached, 0) ELSE expected END AS sent_cached,
                CASE WHEN reported THEN coalesce(usage_written, 0) ELSE tokens_after - expected END AS sent_written,
                CASE WHEN action IN {REWRITTEN} THEN tokens_before * factor
                    WHEN reported THEN usage_prompt ELSE tokens_after END AS original,
                CASE WHEN reported AND action = 'appended' THEN
                        CASE WHEN coalesce(usage_cached, 0) < {_MISS} * cached_after * factor THEN 0
                        ELSE cached_before * factor END
                    WHEN cache_expired = 1 OR action NOT IN {REWRITTEN} THEN 0
                    ELSE cached_before * factor END AS held
            FROM (
                SELECT {{label}} AS label, model, action, tokens_before, tokens_after, cached_before, cached_after,
                    usage_prompt, usage_cached, usage_written, cache_expired, brief_output, {", ".join(SIGNS)},
                    CASE WHEN parent IS NULL THEN 0 ELSE 1 END AS is_inner,
                    CASE WHEN status >= 300 THEN 1 ELSE 0 END AS failed,
                    CASE WHEN cache_seconds >= {_HOUR} THEN 1 ELSE 0 END AS hourly,
                    CASE WHEN status IS NULL OR status >= 300 THEN 'unpaid'
                        WHEN shadow = 1 THEN 'shadow'
                        WHEN coalesce(usage_prompt, 0) = 0 THEN 'estimated'
                        WHEN usage_cached > 0 OR conversation IN (
                            SELECT conversation FROM requests
                            WHERE (usage_cached > 0 OR usage_written > 0) AND {{scope}}
                        ) THEN 'cached'
                        ELSE 'uncached' END AS basis,
                    shadow = 0 AND usage_prompt > 0 AS reported,
                    CASE WHEN shadow = 0 AND usage_prompt > 0 AND tokens_after > 0
                        THEN 1.0 * usage_prompt / tokens_after ELSE 1 END AS factor,
                    CASE WHEN cache_expired = 1 THEN 0 ELSE cached_after END AS expected
                FROM requests WHERE {{chosen}}
            ) AS logged
        ) AS scaled
    ) AS bills
    GROUP BY label, model, action, is_inner, basis, hourly
"""


class Tally:
    """The sums of one conversation's requests so far."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Any, ...], Sums] = {}
        self._caches = False

    def add(self, record: Record) -> None:
        new, usage = _sums(record), record.usage or {}
        self._caches |= bool(usage.get("cached") or usage.get("cache_written"))
        if old := self._groups.get(key := new[:_KEY]):
            figures, signs = map(add, old[_KEY:-1], new[_KEY:-1]), map(add, old.signs, new.signs)
            new = Sums._make((*key, *figures, tuple(signs)))
        self._groups[key] = new

    def groups(self) -> list[Sums]:
        return [
            group._replace(basis=Basis.CACHED) if self._caches and group.basis is Basis.UNCACHED else group
            for group in self._groups.values()
        ]


def _sums(record: Record) -> Sums:
    usage = {} if record.shadow else record.usage or {}
    expired, factor = record.cache_expired, 1.0
    if sent := usage.get("prompt", 0):
        cached, written = usage.get("cached", 0), usage.get("cache_written", 0)
        factor = sent / record.tokens_after if record.tokens_after else 1
        if record.action == "appended":
            expired = cached < _MISS * record.cached_after * factor
    else:
        sent, cached = record.tokens_after, 0 if expired else record.cached_after
        written = sent - cached

    is_rewritten = record.action in REWRITTEN
    original = record.tokens_before * factor if is_rewritten else sent
    held = record.cached_before * factor if is_rewritten and not expired else 0
    original_cached = max(held, min(cached, original))
    return Sums(
        conversation=record.conversation,
        model=record.model,
        action=record.action,
        inner=record.parent is not None,
        basis=_basis(record),
        hourly=record.cache_seconds >= _HOUR,
        requests=1,
        failed=int((record.status or 0) >= 300),
        before=original,
        before_cached=original_cached,
        before_written=original - original_cached if written else 0,
        after=sent,
        after_cached=cached,
        after_written=written,
        output=record.brief_output,
        signs=tuple(record.harm().values()),
    )


def _basis(record: Record) -> Basis:
    if record.status is None or record.status >= 300:
        return Basis.UNPAID
    if record.shadow:
        return Basis.SHADOW
    return Basis.UNCACHED if (record.usage or {}).get("prompt") else Basis.ESTIMATED
