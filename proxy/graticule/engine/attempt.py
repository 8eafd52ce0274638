"""What the steps of one rewrite share."""

from __future__ import annotations

import time
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from graticule.core.conversation import Role
from graticule.core.draft import Draft, Stage
from graticule.core.policy import Policy
from graticule.engine.job import Job
from graticule.engine.journal import Found, Lookup
from graticule.engine.rounds.deferral import deferral_for
from graticule.engine.rounds.splices import expanded, offers_recall
from graticule.engine.rows import new_record
from graticule.store.records import JournalEntry, LoggedEvent, WholeTools
from graticule.wire.dialect import Dialect
from graticule.wire.profiles import PROFILES, profile_for
from graticule.wire.request import Request


class Attempt:
    def __init__(self, job: Job, dialect: Dialect, lookup: Lookup) -> None:
        self.job, self.dialect, self.lookup = job, dialect, lookup
        self.record = new_record("untouched", job.request, job.route, job.caller)
        self.record.scope = job.memory.scope if job.memory else None
        self.whole, splices = expanded(job, dialect, lookup)
        """As the model knows the conversation, with its inner rounds."""
        self.deferral = deferral_for(job, dialect, self.whole)
        if self.deferral:
            self.whole = self.deferral.bare
        self.request = _paused(self.whole, dialect)
        """The same, less the reply that it resumes, if it does."""
        self.writes: dict[bytes, Struct] = dict(splices)
        """For the journal."""
        self.offers_recall = offers_recall(job)
        named = PROFILES.get(job.route.profile or "")
        self.profile = named or profile_for(job.request.dialect, job.request.model, job.route.upstream.url)
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @property
    def tools(self) -> WholeTools | None:
        return self.deferral.whole if self.deferral else None

    def load_tools(self, found: Found[JournalEntry], room: int) -> None:
        if self.deferral:
            self.whole = self.deferral.chosen(found, room)
            self.request = _paused(self.whole, self.dialect)

    def policy(self) -> Policy:
        """As it applies to this request."""
        policy = self.job.route.policy
        if policy.recall.tool and not self.offers_recall:
            policy = replace(policy, recall=replace(policy.recall, tool=False))
        if self.request.loop_must_open and self.profile.thinking == "kept":
            policy = replace(policy, select=replace(policy.select, loop_opening=True))
        return policy

    def say(self, stage: str, kind: str, reason: str) -> None:
        turn = sum(message.role is Role.ASSISTANT for message in self.request.history)
        self.record.events.append(LoggedEvent(turn, stage, kind, reason))

    def run_timed(self, draft: Draft, name: str, stage: Stage) -> None:
        started = time.perf_counter()
        try:
            draft.apply(name, stage(draft))
        finally:
            self.seconds[name] += time.perf_counter() - started


def _paused(request: Request, dialect: Dialect) -> Request:
    """A token holds only for the very request that was paused, whose rewrite the journal reproduces."""
    end = len(request.history)
    while request.resumes and end and request.history[end - 1].role is Role.ASSISTANT:
        end -= 1
    if end in (0, len(request.history)):
        return request
    return dialect.reparsed(request, request.pieces[: request.places[end]])
