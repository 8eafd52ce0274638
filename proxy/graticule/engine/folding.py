"""Folds one request under the policies that the journal has for its conversation, and writes the next entry."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from graticule import tokens
from graticule.core.brief import BRIEF
from graticule.core.budget import Bound, OverBudget
from graticule.core.draft import Draft
from graticule.core.fold import ActivePolicy, Chain, Cue, Fold, Pace, Runner, run_stage
from graticule.core.policy import Policy
from graticule.core.view import Entry, Fate, View
from graticule.engine.attempt import Attempt
from graticule.engine.clock import with_alarms
from graticule.engine.edited import (
    clears_results,
    stands_for,
    with_room_at_settled,
    with_small_notes,
    without_times,
)
from graticule.engine.limits import Limits
from graticule.engine.memory.briefs import commissioned, with_arrived_brief
from graticule.engine.memory.commission import Commission
from graticule.engine.memory.scopes import Contents, ScopeCache
from graticule.engine.policies import CompiledPolicies, CompiledPolicy, continued, replayed
from graticule.stages.classify.words import words_of
from graticule.stages.optional.tools import UNLOADED
from graticule.stages.pipeline import ALGORITHM
from graticule.stages.state import State, state_of
from graticule.store.records import JournalEntry
from graticule.store.store import Store

PACE: ContextVar[Pace | None] = ContextVar("pace", default=None)
"""By which whoever runs this thread may interrupt a replay."""


@dataclass(frozen=True)
class Folded:
    draft: Draft
    entry: JournalEntry
    policy: CompiledPolicy
    collected: bool
    failures: frozenset[int]
    """The points since the request before at which a stage failed."""
    upgraded: bool
    """Whether another version of the stages folded the request before."""
    commission: Commission | None
    used: tuple[str, ...]
    """The entries of long-term memory that it drew in."""


class Folder:
    def __init__(self, store: Store | None) -> None:
        self._policies, self._scopes, self._fold = (
            CompiledPolicies(store),
            ScopeCache(store),
            Fold(tokens.count),
        )

    def __call__(self, attempt: Attempt, limits: Limits) -> Folded:
        """Raises `OverBudget` if what may never be cut does not fit."""
        job, history, policy, found = attempt.job, attempt.request.history, attempt.policy(), limits.found
        if is_cleared := clears_results(found.earlier, limits.chain):
            policy = with_small_notes(policy)
        bound, now = limits.bound.over(limits.fit.ratio), time.time()
        contents = self._scopes.contents(job.caller, job.memory.scope) if job.memory else Contents()
        # Anchors are standing rules, and so are stated, restated and journalled as those are.
        anchors = contents.rules(history)
        compiled = self._policies.of(replace(policy, rules=(*policy.rules, *anchors)) if anchors else policy)
        room, logged = bound.room(attempt.request.fixed_tokens), job.replays
        entry = replayed(logged, compiled, room) if logged else continued(found, len(history), compiled, room)
        if attempt.request.resumes and found.same:
            # The provider takes only the request that it paused, whatever has changed here since.
            entry = found.same
        is_new = not logged and entry is not found.same
        if is_new:
            entry = with_alarms(entry, found, history, policy.reminders, now)
            entry = with_arrived_brief(entry, attempt.lookup, limits.chain) if entry.awaited else entry
            if attempt.deferral and attempt.deferral.has_unloaded(found):
                entry = replace(entry, cues=(*entry.cues, Cue(len(history), UNLOADED, "")))
        draft_of = partial(self._draft, attempt, limits, compiled, bound)
        draft = draft_of(entry)

        used, latest = list[str](), state_of(draft).requests.latest
        if (
            job.memory
            and is_new
            and latest is not None
            and (latest >= found.point or entry.memory != contents.version[:2])
        ):
            cues, used = contents.drawn(
                draft, words_of(draft, latest), entry.cues, now, job.memory.cycle_days
            )
            entry = replace(entry, cues=(*entry.cues, *cues), memory=contents.version[:2])
            if cues:
                draft = draft_of(entry)

        earlier = found.earlier or JournalEntry((), ALGORITHM)
        collected = draft.view.collections > earlier.collections or _collects_after(draft, found.intact)
        if (
            collected
            and is_new
            and is_cleared
            and (steady := _steadied(entry, limits.chain, draft, draft_of))
        ):
            entry, draft = steady
            is_at_settled = draft.view.collected_turn == draft.item(entry.settled).turn - 1
            collected = is_at_settled or draft.view.collections != earlier.collections

        view, commission = draft.view, None
        fallbacks = entry.fallbacks | view.fallbacks
        entry = replace(entry, algorithm=ALGORITHM, fallbacks=fallbacks, collections=view.collections)
        if policy.brief.enabled:
            entry, commission = commissioned(attempt, limits, entry, draft, collected=collected)
        failures, upgraded = fallbacks - earlier.fallbacks, earlier.algorithm != ALGORITHM
        return Folded(draft, entry, compiled, collected, failures, upgraded, commission, tuple(used))

    def compiled(self, policy: Policy) -> CompiledPolicy:
        return self._policies.of(policy)

    def _draft(
        self, attempt: Attempt, limits: Limits, compiled: CompiledPolicy, bound: Bound, entry: JournalEntry
    ) -> Draft:
        request, schedule = attempt.request, self._policies.schedule(entry.spans, compiled)
        view = view_for(self._fold, limits.chain, schedule, entry, attempt.run_timed)
        room = schedule[-1].room
        draft = Draft(request.history, view, compiled.policy, room, tokens.count)
        # The room is rounded down, so the fold may cut a request that fits the budget itself.
        adds_notes = any(cue.kind != BRIEF for cue in entry.cues)
        idle = not adds_notes and all(t.policy.waits_for_overflow and t.room == room for t in schedule)
        if idle and view.collections and request.tokens <= bound.budget:
            draft.view = _whole(draft)
        return draft


def view_for(
    fold: Fold, chain: Chain, schedule: Sequence[ActivePolicy], entry: JournalEntry, run: Runner = run_stage
) -> View:
    def folded(chain: Chain) -> View:
        return fold(chain, schedule, entry.fallbacks, run, entry.cues, PACE.get())

    if entry.clocks:
        timeless = Chain(without_times(chain.history, entry.clocks), chain.seed)
        if stands_for(view := folded(timeless), timeless, chain):
            return view
    return folded(chain)


def _steadied(
    entry: JournalEntry, chain: Chain, draft: Draft, draft_of: Callable[[JournalEntry], Draft]
) -> tuple[JournalEntry, Draft] | None:
    """With no collection among the messages that the client has yet to clear, if that can be had."""
    if early := with_room_at_settled(entry, chain, draft):
        with suppress(OverBudget):
            if not _collects_after(steady := draft_of(early), entry.settled):
                return early, steady
    return None


def _collects_after(draft: Draft, position: int | None) -> bool:
    """Whether the last collection read that message. If the client has edited it, the digest is another."""
    if not position or not draft.view.collections:
        return False
    return draft.view.collected_turn >= draft.item(position).turn


def _whole(draft: Draft) -> View:
    entries = {position: Entry(position, message.tokens) for position, message in enumerate(draft.history)}
    return View(
        entries,
        [item._replace(fate=Fate.KEPT, stage="", why="") for item in draft.view.items],
        sum(entry.tokens for entry in entries.values()),
        {State: State(requests=state_of(draft).requests)},
        tuple(event for event in draft.view.events if event.kind == "fallback"),
        fallbacks=draft.view.fallbacks,
    )
