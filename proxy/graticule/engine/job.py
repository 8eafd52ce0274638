"""A request to rewrite, and the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graticule.clients.summaries import asks_for_summary
from graticule.core.conversation import Role
from graticule.core.draft import Draft
from graticule.core.fold import Chain
from graticule.engine.links import Chained
from graticule.engine.memory.commission import Commission
from graticule.engine.rounds.catalogue import Offer
from graticule.settings.routes import Route
from graticule.settings.schema import SummarySettings
from graticule.store.masking import Origin
from graticule.store.memory import Memory
from graticule.store.records import Calibration, JournalEntry, Record, Transaction
from graticule.wire.citations import Numbering
from graticule.wire.request import Json, Request
from graticule.wire.unbounded import HELD


class Round(NamedTuple):
    """A reply that the client does not get, and the proxy's answer to it, as items of a history."""

    reply: list[Json]
    answer: list[Json]


class Remembering(NamedTuple):
    """The scope of long-term memory that a request names."""

    scope: str
    author: str
    cycle_days: float


@dataclass(frozen=True)
class Job:
    request: Request
    """As the client sent it, with whatever it points at filled in."""
    route: Route
    caller: str = ""
    sees_reply: bool = False
    """Whether the reply will come back through here, without which there are no inner rounds."""
    dry: bool = False
    """Nothing will be sent, so nothing is journalled."""
    memory: Remembering | None = None
    summariser: SummarySettings | None = None
    """Who writes the briefs, if not the conversation's own model."""
    keys: tuple[str, ...] = field(default=(), repr=False)
    """The credentials that came with it, which the journal's entries lack."""
    chained: Chained | None = None
    rounds: tuple[Round, ...] = ()
    fit: Calibration | None = None
    unbound: bool = False
    """These two are what the upstream said of an attempt just now."""
    replays: JournalEntry | None = None
    """For a preview, the terms under which the logged request was folded."""

    @property
    def wants_summary(self) -> bool:
        last = next((m for m in reversed(self.request.history) if m.role is not Role.SYSTEM), None)
        asks = (
            last is not None
            and last.role is Role.USER
            and last.memo("summary", lambda: asks_for_summary(last.text))
        )
        return self.request.compacts or asks

    @property
    def origin(self) -> Origin:
        return Origin(self.keys, self.request.head, self.request.history)

    @property
    def unbounded(self) -> str | None:
        """Why the request cannot be bounded, where the policy asks for that."""
        return HELD.get(self.request.on_server) if self.route.policy.enabled else None

    @property
    def is_governed(self) -> bool:
        return self.sees_reply and not self.route.shadow and self.route.policy.takes_rounds

    def chain(self, request: Request, *lane: object) -> Chain:
        """Its hashes key this caller's journal, apart for each purpose."""
        return Chain(request.history, repr((self.caller, request.dialect, *lane)).encode())


@dataclass(frozen=True)
class Rewrite:
    job: Job
    body: bytes
    """What to send upstream."""
    transaction: Transaction
    fit: Calibration
    counted: int
    """The tokens of that body, before the ratio."""
    sent_keys: Sequence[bytes] = ()
    """Of the pieces that the provider then has, with those that it held already."""
    draft: Draft | None = None
    """The finished view, for a preview, or if the recall tool is on offer and may have to read it."""
    offer: Offer | None = None
    """If tools are deferred."""
    store_problem: str | None = None
    commission: Commission | None = None
    """For a brief, to be asked for once this request has been answered."""
    used: tuple[str, ...] = ()
    promoted: tuple[Memory, ...] = ()
    """What it does to long-term memory, which is written off the request path."""
    numbering: Numbering = field(default_factory=Numbering)
    """For the citations of the reply."""

    @property
    def record(self) -> Record:
        return self.transaction.record

    @property
    def turn(self) -> int:
        rows = self.transaction.rows
        return rows[-1].turn if rows else 0
