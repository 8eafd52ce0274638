"""Select: decides what stays, what is archived, and which passages of that are worth their tokens."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit
from graticule.stages.attention import Attention
from graticule.stages.gazetteer import Gazetteer
from graticule.stages.ledger import Ledger
from graticule.stages.pool import Pool
from graticule.stages.search import Index
from graticule.stages.tenure import Departures, Quotes, keep_quotes
from graticule.stages.usage import Usage
from graticule.stages.window import Plan, choose_window


def select(draft: Draft) -> Iterator[Edit]:
    yield Carry(draft.carried(Usage).updated(draft))
    yield Carry(draft.carried(Ledger).updated(draft))
    yield from choose_window(draft)

    plan, pending = draft.carried(Plan), draft.carried(Departures).pending(draft)
    departed = [position for position in pending if position not in draft.view.entries]
    yield from keep_quotes(draft, departed, plan.quotes)
    yield Carry(Departures(draft.end, tuple(draft.visible())))

    quoted = {quote.position for quote in draft.carried(Quotes).kept if quote.whole}
    cut = [p for p in pending if not draft.is_whole(p) or p in draft.allowances]
    if draft.policy.recall.enabled:
        yield Carry(draft.carried(Index).extended(draft, cut))
    if draft.policy.select.enabled:
        attention, arrivals = Attention(draft), [position for position in cut if position not in quoted]
        yield Carry(draft.carried(Pool).updated(draft, arrivals, plan.capacity, attention))
        yield Carry(draft.carried(Gazetteer).updated(draft, arrivals, attention.of_name))
