"""All that the built-in stages keep from one turn to the next, with who writes and who reads each part.

It lives in the fold's checkpoints, so none of it is ever changed in place. What lasts for one collection
only is in `core.scratch`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from graticule.core.brief import Brief
from graticule.core.draft import Draft
from graticule.core.governance import Reminder
from graticule.core.policy import Pin
from graticule.stages.classify.voices import Habits
from graticule.stages.optional.register import Claims
from graticule.stages.recall.index import Index
from graticule.stages.select.account import Account
from graticule.stages.select.ledger import Ledger
from graticule.stages.select.names import NameIndex
from graticule.stages.select.open_items import OpenItems
from graticule.stages.select.pool import PassagePool
from graticule.stages.select.usage import UseCounts


class Requests(NamedTuple):
    """Where the human's first and latest messages are."""

    first: int | None = None
    latest: int | None = None


class Quote(NamedTuple):
    position: int
    text: str
    tokens: int
    whole: bool


class Quotes(NamedTuple):
    kept: tuple[Quote, ...] = ()
    shown: tuple[Quote, ...] = ()
    """Fewer than are kept, while an outsize exchange takes their room."""
    shapes: Mapping[str, int] = {}
    """How many of the messages that have left began in each way."""


class Departures(NamedTuple):
    """Finds what has left since `select` last ran, whether it or a fallback or another stage did that."""

    end: int = 0
    visible: tuple[int, ...] = ()

    def pending(self, draft: Draft) -> list[int]:
        return [*self.visible, *range(self.end, draft.end)]


class Stated(NamedTuple):
    rules: str = ""
    """The standing rules, as the view has them."""
    at_tokens: int | None = None
    """The size of the view when the rules were last restated; None if that is due."""


class Try(NamedTuple):
    position: int
    action: int
    result: int
    errors: tuple[str, ...]
    """The lines that say why it failed, if it did."""


class Tries(NamedTuple):
    recent: tuple[Try, ...] = ()
    quiet_until: int = 0
    """After a note, the model gets some turns in which to act on it."""


class Elapsed(NamedTuple):
    turns: int = 0
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class State:
    # Written by classify.
    requests: Requests = field(default_factory=Requests)
    """Read by select, displace, layer and handoff."""
    habits: Habits = field(default_factory=Habits)
    """How this client sends output. Read by classify alone."""
    matched_pins: frozenset[Pin] = frozenset()
    """Read by classify alone."""

    # Written by select, at a collection.
    usage: UseCounts = field(default_factory=UseCounts)
    """Read by select and project."""
    ledger: Ledger = field(default_factory=Ledger)
    """Files and commands. Read by select, project, simplify's captions and layer."""
    open_items: OpenItems = field(default_factory=OpenItems)
    """What is in force or open. Read by select, project and displace."""
    account: Account = field(default_factory=Account)
    """What was done. Read by project."""
    departures: Departures = field(default_factory=Departures)
    """Read by select alone."""
    quotes: Quotes = field(default_factory=Quotes)
    """The user's words that have left. Read by project, displace, layer and recall."""
    index: Index = field(default_factory=Index)
    """Read by recall."""
    pool: PassagePool = field(default_factory=PassagePool)
    """Read by project."""
    names: NameIndex = field(default_factory=NameIndex)
    """Read by project and recall."""

    # Written by project, and added to by recall, which reads it.
    shown: frozenset[tuple[int, int]] = frozenset()
    """The passages of cut and archived messages that the model can see, as (position, index)."""

    # Each is written and read by one stage.
    stated: Stated = field(default_factory=Stated)
    """displace."""
    claims: Claims = field(default_factory=Claims)
    """claims, and read by layer too."""
    facts: tuple[str, ...] = ()
    """memory."""
    brief: Brief = field(default_factory=Brief)
    """brief, and read by select too."""
    tries: Tries = field(default_factory=Tries)
    """loops."""
    elapsed: Mapping[Reminder, Elapsed] = field(default_factory=dict)
    """reminders."""


_INITIAL = State()


def state_of(draft: Draft) -> State:
    """To change it, yield `Carry(replace(state_of(draft), …))`."""
    return cast(State, draft.view.carried.get(State, _INITIAL))
