"""Folds one request under the terms that the journal has for its conversation, and writes the next ones."""

from __future__ import annotations

import time
from dataclasses import dataclass

from msgspec.structs import replace

from graticule import tokens
from graticule.core.budget import Bound
from graticule.core.draft import Draft
from graticule.core.fold import Chain, Fold, Runner
from graticule.core.policy import Policy
from graticule.core.view import Entry, Fate, View
from graticule.engine.clock import with_alarms
from graticule.engine.job import Job
from graticule.engine.journal import Found, Lookup
from graticule.engine.memory import Contents, Library
from graticule.engine.stretches import Stretch, next_stretch, with_summaries
from graticule.engine.terms import Program, Programs, continued
from graticule.stages.classify import Requests, words_of
from graticule.store.records import JournalEntry
from graticule.store.store import Store
from graticule.wire.request import Request


@dataclass(frozen=True)
class Folded:
    draft: Draft
    entry: JournalEntry
    program: Program
    collected: bool
    stretch: Stretch | None = None
    used: tuple[str, ...] = ()


@dataclass(frozen=True)
class Place:
    """Where a request stands in the journal."""

    chain: Chain
    found: Found[JournalEntry]
    lookup: Lookup


class Folding:
    def __init__(self, store: Store | None) -> None:
        self._programs, self._library, self._fold = Programs(store), Library(store), Fold(tokens.count)

    def __call__(
        self, job: Job, request: Request, policy: Policy, bound: Bound, place: Place, run: Runner
    ) -> Folded:
        found, end, now = place.found, len(request.history), time.time()
        contents = self._library.contents(job.caller, job.memory.scope) if job.memory else Contents()
        # Anchors are standing rules, and so are stated, restated and journalled as those are.
        anchors = contents.rules(request.history)
        program = self._programs.of(replace(policy, rules=(*policy.rules, *anchors)) if anchors else policy)
        entry = continued(found, end, program, bound.room(request.fixed_tokens))
        is_new = entry is not found.same
        if is_new:
            entry = with_alarms(entry, found, request.history, policy.reminders, now)
            entry = with_summaries(entry, place.lookup, end) if entry.awaited else entry

        draft, entry = self._folded(request, entry, program, bound, place.chain, run)
        used = list[str]()
        if job.memory and is_new:
            latest = draft.carried(Requests).latest
            if latest is not None and (latest >= found.point or entry.memory != contents.version[:2]):
                cues, used = contents.drawn(
                    draft, words_of(request.history[latest]), entry.cues, now, job.memory.cycle_days
                )
                entry = replace(entry, cues=(*entry.cues, *cues), memory=contents.version[:2])
                if cues:
                    draft, entry = self._folded(request, entry, program, bound, place.chain, run)

        collected = entry.collections > (found.earlier.collections if found.earlier else 0)
        stretch = None
        if job.summarises and is_new and collected:
            entry, stretch = next_stretch(entry, draft, place.chain.hash_at())
        return Folded(draft, entry, program, collected, stretch, tuple(used))

    def _folded(
        self, request: Request, entry: JournalEntry, program: Program, bound: Bound, chain: Chain, run: Runner
    ) -> tuple[Draft, JournalEntry]:
        schedule = self._programs.schedule(entry.stints, program)
        folded = self._fold(chain, schedule, entry.fallbacks, run, entry.cues)
        view, room = folded.view, schedule[-1].room
        # The room is rounded down, so the fold may cut a request that fits the budget itself.
        idle = not entry.cues and all(t.policy.waits_for_overflow and t.room == room for t in schedule)
        if idle and view.collections and request.tokens <= bound.budget:
            view = _whole(view, request)
        draft = Draft(request.history, view, program.policy, room, tokens.count)
        return draft, replace(entry, fallbacks=folded.fallbacks, collections=view.collections)


def _whole(view: View, request: Request) -> View:
    entries = {position: Entry(position, m.tokens) for position, m in enumerate(request.history)}
    items = [item._replace(fate=Fate.KEPT, stage="", why="") for item in view.items]
    carried: dict[type, object] = {Requests: view.carried.get(Requests, Requests())}
    return View(entries, items, sum(entry.tokens for entry in entries.values()), carried)
