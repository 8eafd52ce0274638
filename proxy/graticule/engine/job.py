"""A request to rewrite, and the result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from graticule.core.conversation import Role
from graticule.core.draft import Draft
from graticule.core.fold import Chain
from graticule.engine.stretches import Stretch
from graticule.settings.routes import Route
from graticule.stages.summaries import asks_for_summary
from graticule.store.memory import Memory
from graticule.store.records import Fit, Record, Transaction
from graticule.wire.citations import Numbering
from graticule.wire.request import Json, Request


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
    """As the client sent it."""
    route: Route
    caller: str = ""
    sees_reply: bool = False
    """Whether the reply will come back through here, without which there are no inner rounds."""
    dry: bool = False
    """Nothing will be sent, so nothing is journalled."""
    memory: Remembering | None = None
    summarises: bool = False
    rounds: tuple[Round, ...] = ()
    fit: Fit | None = None
    unbound: bool = False
    """These two are what the upstream said of an attempt just now."""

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
    fit: Fit
    counted: int
    """The tokens of that body, before the ratio."""
    draft: Draft | None = None
    """The finished view, if the recall tool is on offer and may have to read it."""
    store_problem: str | None = None
    stretch: Stretch | None = None
    """What a model is to summarise."""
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
