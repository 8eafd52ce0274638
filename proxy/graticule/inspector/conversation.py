"""One conversation over time: its sizes, the map of its messages, and where the proxy stepped in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from string import ascii_lowercase

from msgspec import structs

from graticule.core.conversation import Tier
from graticule.core.view import Fate
from graticule.engine.remedies import advice
from graticule.engine.savings import totals
from graticule.inspector.problems import not_logged
from graticule.inspector.prompt import reply_to
from graticule.inspector.titles import named
from graticule.store import queries
from graticule.store.records import LoggedEvent, Record
from graticule.store.store import Store

MAX_REQUESTS = 5000
MAX_COLUMNS = 80
COLLECTING = ("collected", "fallback")
_FORKS = 50
_INTERVENING = ("rounds", "upstream", "loops", "reminders", "memory")
_LETTERS: dict[tuple[str, str], str] = dict(
    zip(product(Tier, (*Fate, "refused")), ascii_lowercase, strict=False)
)


def conversation(store: Store, conversation_id: str) -> dict[str, object]:
    chosen = queries.Filter([conversation_id])
    records = [record for _, record in reversed(queries.requests(store, chosen, MAX_REQUESTS))]
    if not (own := [record for record in records if not record.parent]):
        raise not_logged(f"conversation {conversation_id}")
    groups = queries.sums(store, chosen)
    total, forks = totals(groups), store.forks(conversation_id)
    return {
        **named(store, conversation_id),
        "model": own[-1].model,
        "policy": own[-1].policy,
        "totals": total,
        **advice(store, conversation_id, groups, total.signs),
        "requests": [_point(store, record) for record in own],
        "origin": named(store, own[0].forked_from) if own[0].forked_from else None,
        "forks": [
            {**named(store, fork.conversation), "turn": queries.turn_of(store, fork)}
            for fork in forks[-_FORKS:]
        ],
        "total_forks": len(forks),
        "collections": [_collection(store, record) for record in own if record.action in COLLECTING],
        "briefs": [_brief(store, record) for record in records if record.action == "brief"],
        "map": {
            "legend": {letter: {"tier": tier, "fate": fate} for (tier, fate), letter in _LETTERS.items()},
            "columns": [{"index": index, "cells": _cells(store, own[index])} for index in _sampled(own)],
        },
        "interventions": _interventions(records),
    }


def leading_to(store: Store, record: Record) -> list[Record]:
    """The forwarded requests whose history this one goes on from, oldest first and ending with itself."""
    found, (seq, _) = [record], queries.request(store, record.id) or (0, record)
    name, last_turn = record.conversation, queries.turn_of(store, record)
    while name and (ends := queries.ends(store, name)):
        earlier = queries.requests(store, queries.Filter([name]), MAX_REQUESTS, seq)
        forwarded = (own for _, own in earlier if not own.parent and own.action != "refused")
        found += [own for own in forwarded if queries.turn_of(store, own) <= last_turn]
        # A fork shares what came before its first turn.
        name, last_turn = ends[0].forked_from or "", min(last_turn, queries.turn_of(store, ends[0])) - 1
        if last_turn < 0:
            break
    return found[::-1]


def _point(store: Store, record: Record) -> dict[str, object]:
    names = ("id", "time", "action", "status", "shadow", "budget", "tokens_before", "tokens_after")
    return {name: getattr(record, name) for name in names} | {"turn": queries.turn_of(store, record)}


def _collection(store: Store, record: Record) -> dict[str, object]:
    digests = (event.reason for event in record.events if event.kind in ("digest", "fallback"))
    warnings = [event.reason for event in record.events if event.kind == "warning"]
    return {**_point(store, record), "digest": next(digests, None), "warnings": warnings}


def _brief(store: Store, record: Record) -> dict[str, object]:
    parts = reply_to(store, record) or []
    facts = {name: getattr(record, name) for name in ("id", "parent", "time", "status", "usage", "error")}
    facts["outcome"] = record.events[-1].reason if record.events else None
    return {**facts, "text": "\n".join(str(part["text"]) for part in parts if part["kind"] == "text")}


def _cells(store: Store, record: Record) -> str:
    """A letter for each message."""
    refused = "refused" if record.action == "refused" else None
    return "".join([_LETTERS[row.tier, refused or row.fate] for row in store.rows(record.id)])


def _sampled(records: Sequence[Record]) -> list[int]:
    """Collections come first, since only they change the fate of a message that is already there."""
    everything = range(len(records))
    if len(records) <= MAX_COLUMNS:
        return list(everything)
    cuts = _spread([i for i in everything if records[i].action in COLLECTING], MAX_COLUMNS // 2)
    return sorted({*cuts, *_spread(everything, MAX_COLUMNS - len(cuts))})


def _spread(indexes: Sequence[int], most: int) -> Sequence[int]:
    """Evenly, with the first and the last."""
    if len(indexes) <= most:
        return indexes
    return [indexes[step * (len(indexes) - 1) // (most - 1)] for step in range(most)]


def _interventions(records: Sequence[Record]) -> list[dict[str, object]]:
    """Each where it first appears, with the number of turns at which it came."""
    # A record repeats all events since the last collection, so the same one is met many times.
    first: dict[LoggedEvent, str] = {}
    for record in records:
        for event in record.events:
            if event.stage in _INTERVENING:
                first.setdefault(event, record.id)
    alike: defaultdict[LoggedEvent, list[LoggedEvent]] = defaultdict(list)
    for event in first:
        alike[structs.replace(event, turn=0)].append(event)
    return [
        {**structs.asdict(events[0]), "request": first[events[0]], "times": len(events)}
        for events in alike.values()
    ]
