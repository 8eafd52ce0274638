"""Select: decides what stays, what is archived, and which passages of that are worth their tokens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit
from graticule.stages.select.open_work import keep_open_work
from graticule.stages.select.pictures import restore_pictures
from graticule.stages.select.quotes import keep_quotes
from graticule.stages.select.ranking import Ranker
from graticule.stages.select.window import choose_window
from graticule.stages.state import Departures, state_of


def select(draft: Draft) -> Iterator[Edit]:
    state = state_of(draft)
    usage, ledger, open_items = (
        state.usage.updated(draft),
        state.ledger.updated(draft),
        state.open_items.updated(draft),
    )
    yield Carry(replace(state, usage=usage, ledger=ledger, open_items=open_items))
    yield from restore_pictures(draft)
    yield from choose_window(draft)

    budget, pending = draft.scratch.budget, state.departures.pending(draft)
    departed = [p for p in pending if p not in draft.view.entries]
    yield from keep_quotes(draft, departed, budget.quotes)
    yield from keep_open_work(draft, budget.open_work)

    state = replace(state_of(draft), departures=Departures(draft.end, tuple(draft.visible())))
    cut = [p for p in pending if not draft.is_whole(p) or p in draft.allowances]
    if draft.policy.recall.enabled:
        state = replace(state, index=state.index.extended(draft, cut))
    if draft.policy.select.enabled:
        quoted = {quote.position for quote in state.quotes.kept if quote.whole}
        ranker, arrivals = Ranker(draft), [position for position in cut if position not in quoted]
        pool = state.pool.updated(draft, arrivals, budget.capacity, ranker.of_passages)
        capacity = int(budget.capacity * draft.policy.project.account_share)
        account = state.account.updated(draft, departed, capacity)
        state = replace(
            state,
            account=account,
            pool=pool,
            names=state.names.updated(draft, arrivals, state.usage, ranker.of_names),
        )
    yield Carry(state)
