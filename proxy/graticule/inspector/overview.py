"""Pages of requests and of conversations, newest first. `next` is the `before` of the following page."""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from graticule.engine.savings import totals
from graticule.inspector.parameters import Paging
from graticule.inspector.titles import named
from graticule.store import queries
from graticule.store.store import Store


def requests(store: Store, page: Paging) -> dict[str, object]:
    found = queries.requests(store, page.filter(), page.limit + 1, page.before)
    shown = found[: page.limit]
    return {
        "requests": [{"seq": seq, **structs.asdict(record)} for seq, record in shown],
        "next": shown[-1][0] if len(found) > page.limit else None,
    }


def conversations(store: Store, page: Paging) -> dict[str, object]:
    found = queries.conversations(store, page.filter(), page.limit + 1, page.before)
    shown = found[: page.limit]
    chosen = replace(page.filter(), conversations=[span.conversation for span in shown])
    groups = queries.sums(store, chosen, by_conversation=True) if shown else []
    latest = queries.at(store, [span.last for span in shown])
    return {
        "conversations": [
            {
                **named(store, conversation),
                "model": latest[last].model,
                "time": latest[last].time,
                "totals": totals([group for group in groups if group.conversation == conversation]),
            }
            for conversation, _, last in shown
            if last in latest  # Expiry runs meanwhile.
        ],
        "next": shown[-1].last if len(found) > page.limit else None,
    }
