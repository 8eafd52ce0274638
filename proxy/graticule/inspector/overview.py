"""Pages of requests and of conversations, newest first. `next` is the `before` of the following page."""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from graticule.inspector.archive import title
from graticule.inspector.parameters import Page
from graticule.inspector.savings import totals
from graticule.store import queries
from graticule.store.store import Store


def requests(store: Store, page: Page) -> dict[str, object]:
    found = queries.requests(store, page.filter(), page.limit + 1, page.before)
    shown = found[: page.limit]
    return {
        "requests": [{"seq": seq, **structs.asdict(record)} for seq, record in shown],
        "next": shown[-1][0] if len(found) > page.limit else None,
    }


def conversations(store: Store, page: Page) -> dict[str, object]:
    found = queries.conversations(store, page.filter(), page.limit + 1, page.before)
    shown = found[: page.limit]
    chosen = replace(page.filter(), conversations=[span.conversation for span in shown])
    groups = queries.sums(store, chosen, by_conversation=True) if shown else []
    ends = queries.at(store, [seq for span in shown for seq in (span.first, span.last)])
    return {
        "conversations": [
            {
                "id": conversation,
                "title": title(store, ends[first]),
                "model": ends[last].model,
                "time": ends[last].time,
                "totals": totals([group for group in groups if group.conversation == conversation]),
            }
            for conversation, first, last in shown
            if first in ends and last in ends  # Expiry runs meanwhile.
        ],
        "next": shown[-1].last if len(found) > page.limit else None,
    }
