"""What a person can set when the totals show a loss or signs of harm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from graticule.core.budget import AUTO_BUDGET
from graticule.core.marks import counted
from graticule.engine.savings import bill
from graticule.store import queries
from graticule.store.records import Record
from graticule.store.store import Store
from graticule.store.sums import Basis, Sums
from graticule.windows import window_of

_LEAST_COLLECTIONS = 3
"""A conversation's first collections are a loss until the requests after them have paid them back."""
_TURNS_OF_ROOM = 40
"""A collection frees three fifths of the room, so the next then comes some 25 turns later."""
_STEP = 8000


class Sign(NamedTuple):
    noun: str
    qualifier: str
    meaning: str
    remedy: str

    def counted(self, count: int) -> str:
        return f"{counted(count, self.noun)} {self.qualifier}".rstrip()

    def explained(self, count: int) -> str:
        return f"{self.counted(count)}: {self.meaning}; {self.remedy}"


SIGNS = {
    "rereads": Sign(
        "re-read", "", "an unchanged file was read again after it had been archived", "raise `--budget`"
    ),
    "repeated_calls": Sign(
        "repeated call", "", "a call was made again after its result had been archived",
        "raise `--budget`, or list that tool under `pins`",
    ),
    "recalls": Sign("recall", "", "the model asked for archived text", "raise `--budget`"),
    "dropped": Sign(
        "cut", "to open work or rules", "something that is meant to stay whole did not fit",
        "raise `--budget`, `select.open_share` or `classify.tenured_share`",
    ),
    "guessed_windows": Sign(
        "request", "with a guessed window", "the model's context window is not known",
        "set `models.NAME.window`",
    ),
    "unbounded_requests": Sign(
        "unbounded request", "", "a call to a model went upstream with no budget",
        "`graticule stats` gives each cause and its remedy",
    ),
}  # fmt: skip


def described(signs: Mapping[str, int]) -> list[dict[str, object]]:
    found = ((name, count, SIGNS[name]) for name, count in signs.items() if count)
    return [
        {"sign": name, "count": count, "text": sign.explained(count), "remedy": sign.remedy}
        for name, count, sign in found
    ]


def listed(signs: Mapping[str, int]) -> str:
    return ", ".join(SIGNS[name].counted(count) for name, count in signs.items() if count)


def collects_at_a_loss(groups: Sequence[Sums]) -> bool:
    """Of one conversation: whether rebuilding the cache has cost more than the shorter prompts saved."""
    own = [group for group in groups if group.basis is not Basis.UNPAID and not group.inner]
    collections = sum(group.requests for group in own if group.action == "collected")
    return collections >= _LEAST_COLLECTIONS and sum(b.before - b.after for b in map(bill, own)) < 0


def better_budget(collected: Record) -> int | None:
    """Room for many turns of this conversation's size, or None if the model's window has no more.

    It is given the latest collection, after which only the system prompt and tools were still cached.
    """
    fixed, turns = collected.cached_after, max((event.turn for event in collected.events), default=0)
    room = min(AUTO_BUDGET, _TURNS_OF_ROOM * (collected.tokens_before - fixed) / max(1, turns))
    budget = ceil(max(fixed + room, 1.5 * collected.budget) / _STEP) * _STEP
    if window := window_of(collected.model):
        budget = min(budget, window.usable(None) // _STEP * _STEP)
    return budget if budget > collected.budget else None


def budget_warning(collected: Record) -> str:
    budget, room = better_budget(collected), max(0, collected.budget - collected.cached_after)
    return (
        f"collections come so often that they {'would ' if collected.shadow else ''}cost more than they save: "
        f"the budget of {collected.budget:,} leaves {room:,} tokens beside the system prompt and tools. "
        + (f"Try `--budget {budget // 1000}k`" if budget else "The model takes no more, so load fewer tools")
    )


def advice(
    store: Store, conversation: str, groups: Sequence[Sums], signs: Mapping[str, int]
) -> dict[str, object]:
    """For one conversation, as JSON."""
    collections = queries.Filter([conversation], action="collected")
    latest = queries.requests(store, collections, 1) if collects_at_a_loss(groups) else []
    return {
        "harm": described(signs),
        "warning": budget_warning(latest[0][1]) if latest else None,
        "better_budget": better_budget(latest[0][1]) if latest else None,
    }
