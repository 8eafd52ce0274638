"""One conversation over time: its sizes, the map of its messages, and where the proxy stepped in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from string import ascii_lowercase

from msgspec import structs

from graticule.core.conversation import Tier
from graticule.core.view import Fate
from graticule.inspector.archive import title
from graticule.inspector.problems import not_logged
from graticule.inspector.savings import totals
from graticule.store import queries
from graticule.store.records import Happening, Record
from graticule.store.store import Store

MAX_REQUESTS = 5000
MAX_COLUMNS = 80
_INTERVENING = ("rounds", "upstream", "loops", "reminders", "memory")
_LETTERS: dict[tuple[str, str], str] = dict(zip(product(Tier, Fate), ascii_lowercase, strict=False))


def conversation(store: Store, conversation_id: str) -> dict[str, object]:
    chosen = queries.Filter([conversation_id])
    records = [record for _, record in reversed(queries.requests(store, chosen, MAX_REQUESTS))]
    if not (own := [record for record in records if not record.parent]):
        raise not_logged(f"conversation {conversation_id}")
    return {
        "id": conversation_id,
        "title": title(store, own[0]),
        "model": own[-1].model,
        "policy": own[-1].policy,
        "totals": totals(queries.sums(store, chosen)),
        "requests": [_point(record) for record in own],
        "map": {
            "legend": {letter: {"tier": tier, "fate": fate} for (tier, fate), letter in _LETTERS.items()},
            "columns": [{"index": index, "cells": _cells(store, own[index])} for index in _sampled(own)],
        },
        "interventions": _interventions(records),
    }


def _point(record: Record) -> dict[str, object]:
    names = ("id", "time", "action", "status", "shadow", "budget", "tokens_before", "tokens_after")
    return {name: getattr(record, name) for name in names}


def _cells(store: Store, record: Record) -> str:
    """A letter for each message."""
    return "".join([_LETTERS[row.tier, row.fate] for row in store.rows(record.id)])


def _sampled(records: Sequence[Record]) -> list[int]:
    """Collections come first, since only they change the fate of a message that is already there."""
    everything = range(len(records))
    if len(records) <= MAX_COLUMNS:
        return list(everything)
    cuts = _spread(
        [i for i in everything if records[i].action in ("collected", "fallback")], MAX_COLUMNS // 2
    )
    return sorted({*cuts, *_spread(everything, MAX_COLUMNS - len(cuts))})


def _spread(indexes: Sequence[int], most: int) -> Sequence[int]:
    """Evenly, with the first and the last."""
    if len(indexes) <= most:
        return indexes
    return [indexes[step * (len(indexes) - 1) // (most - 1)] for step in range(most)]


def _interventions(records: Sequence[Record]) -> list[dict[str, object]]:
    """Each where it first appears, with the number of turns at which it came."""
    # A record repeats all events since the last collection, so the same one is met many times.
    first: dict[Happening, str] = {}
    for record in records:
        for event in record.events:
            if event.stage in _INTERVENING:
                first.setdefault(event, record.id)
    alike: defaultdict[Happening, list[Happening]] = defaultdict(list)
    for event in first:
        alike[structs.replace(event, turn=0)].append(event)
    return [
        {**structs.asdict(events[0]), "request": first[events[0]], "times": len(events)}
        for events in alike.values()
    ]
