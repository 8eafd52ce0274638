"""One rewrite, step by step: inner rounds, budget, fold, thinking, bytes, and the account of it all."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass

from msgspec import Struct, structs

from graticule import tokens
from graticule.core.budget import MIN_ROOM, Bound, OverBudget, Room
from graticule.core.conversation import Role
from graticule.core.draft import Draft, Stage
from graticule.core.fold import Chain, Fold
from graticule.core.policy import Policy
from graticule.core.view import Entry, Fate, View
from graticule.engine.clock import with_alarms
from graticule.engine.fit import Fits, bound_for, scaled
from graticule.engine.job import Job, Rewrite
from graticule.engine.journal import Found, Journal, Lookup
from graticule.engine.rows import new_record, printable, rows_of
from graticule.engine.splices import expanded, offers_recall
from graticule.engine.terms import Programs, continued
from graticule.engine.thinking import Signatures
from graticule.store.records import Body, Fit, Happening, JournalEntry, Sent, Transaction
from graticule.wire.dialect import Dialect, Manner
from graticule.wire.document import Refusal
from graticule.wire.profiles import PROFILES, profile_for
from graticule.wire.replies import OVERFLOW
from graticule.wire.request import Request


@dataclass(frozen=True)
class Machinery:
    """What all rewrites share."""

    dialects: dict[str, Dialect]
    journal: Journal
    programs: Programs
    fits: Fits
    fold: Fold


class Rewriting:
    def __init__(self, parts: Machinery, job: Job) -> None:
        self._started, route = time.perf_counter(), job.route
        self._parts, self._job, self._route = parts, job, route
        self._dialect, self._lookup = parts.dialects[job.request.dialect], Lookup(parts.journal)
        self._request, splices = expanded(job, self._dialect, self._lookup)
        self._offers_recall = offers_recall(job)
        named = PROFILES.get(route.profile or "")
        self._profile = named or profile_for(job.request.dialect, job.request.model, route.upstream.url)
        self._record = new_record("untouched", job.request, route, job.caller)
        self._writes: dict[bytes, Struct] = dict(splices)
        self._policy_source: tuple[str, bytes] | None = None
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def run(self) -> Rewrite:
        job, request, route, record = self._job, self._request, self._route, self._record
        if route.policy.withholds and not job.sees_reply:
            self._say(
                "rounds", "warning", "the rules are stated but not enforced: no reply passes through here"
            )
        chain = job.chain(request, route.lane, route.shadow)
        found = self._lookup.along(chain, JournalEntry)
        fit = job.fit or self._parts.fits.of(found, request.model, route, job.caller)
        bound = bound_for(request, route, fit, stretched=False)
        if scaled(request.tokens, fit) > bound.budget and self._may_stretch():
            bound, chain = bound_for(request, route, fit, stretched=True), job.chain(request, "summary")
            found = Found(None)
            self._say("budget", "note", "asks for a summary of the conversation, so it may fill the window")
        view = self._view(chain, found, fit, bound)

        whole = [Entry(position, message.tokens) for position, message in enumerate(request.history)]
        entries = view.ordered() if view else whole
        manner, dropped = self._signed(whole if route.shadow else entries)
        counted = request.fixed_tokens + sum(entry.tokens for entry in entries) - dropped * (not route.shadow)
        rewritten = self._rendered(entries, manner, changed=bool(dropped))
        sent = self._rendered(whole, manner, changed=bool(dropped)) if route.shadow else rewritten

        if rewritten is None and record.action != "fallback":
            record.action = "untouched"
        elif record.action == "untouched":
            record.action = "appended"
        record.ratio, record.tokens_before = fit.ratio, scaled(job.request.tokens, fit)
        record.tokens_after = scaled(counted, fit)
        record.budget = max(bound.budget, min(record.tokens_after, bound.ceiling))
        self._price(found, fit)
        self._seconds["total"] = time.perf_counter() - self._started
        record.timings_ms = {name: round(1000 * seconds, 3) for name, seconds in self._seconds.items()}
        transaction = Transaction(
            caller=job.caller,
            record=record,
            rows=rows_of(request, view),
            messages=[*request.head, *request.history],
            original=Body(job.request.body, job.request.pieces),
            expanded=None if request is job.request else Body(request.body, request.pieces),
            rewritten=rewritten,
            journal=self._writes,
            policy=self._policy_source,
        )
        body = sent.data if sent else job.request.body
        return Rewrite(
            job,
            body,
            transaction,
            fit,
            counted,
            self._readable(view, bound.over(fit.ratio)),
            self._lookup.problem,
        )

    def _price(self, found: Found[JournalEntry], fit: Fit) -> None:
        record = self._record
        if found.earlier:
            before, after = found.earlier.sizes
            after = (
                scaled(self._request.fixed_tokens, fit)
                if record.action in ("collected", "fallback")
                else after
            )
            record.cached_before, record.cached_after = (
                min(before, record.tokens_before),
                min(after, record.tokens_after),
            )
        for key, entry in self._writes.items():
            if isinstance(entry, JournalEntry):
                self._writes[key] = structs.replace(entry, sizes=(record.tokens_before, record.tokens_after))

    def _readable(self, view: View | None, bound: Bound) -> Draft | None:
        if not self._offers_recall:
            return None
        size = max(MIN_ROOM, bound.budget - self._request.fixed_tokens)
        draft = Draft(self._request.history, view or View(), self._policy(), Room(size, size), tokens.count)
        if view is None:
            draft.append(len(draft.history))
        return draft

    def _say(self, stage: str, kind: str, reason: str) -> None:
        turn = sum(message.role is Role.ASSISTANT for message in self._request.history)
        self._record.events.append(Happening(turn, stage, kind, reason))

    def _may_stretch(self) -> bool:
        setting = self._route.policy.stretch_summaries
        allowed = setting == "always" or (setting == "auto" and self._route.budget == "auto")
        return allowed and self._job.wants_summary

    def _view(self, chain: Chain, found: Found[JournalEntry], fit: Fit, bound: Bound) -> View | None:
        """None if the request is to go as it is."""
        request = self._request
        if request.on_server:
            self._say("wire", "note", "the provider holds the history, so the request passes through")
        if request.on_server or not self._route.policy.enabled:
            return None
        try:
            if request.history:
                return self._folded(chain, found, fit, bound.over(fit.ratio))
        except OverBudget:
            pass
        if scaled(request.tokens, fit) > bound.ceiling:
            self._record.error = _refusal(request, fit, bound)
            if not self._route.shadow:
                raise Refusal(self._record.error, "messages", OVERFLOW)
        return None

    def _folded(self, chain: Chain, found: Found[JournalEntry], fit: Fit, bound: Bound) -> View:
        request, programs = self._request, self._parts.programs
        program = programs.of(self._policy())
        entry = continued(found, len(request.history), program, bound.room(request.fixed_tokens))
        entry = with_alarms(entry, found, request.history, program.policy.reminders, time.time())
        schedule = programs.schedule(entry.stints, program)
        folded = self._parts.fold(chain, schedule, entry.fallbacks, self._timed, entry.cues)
        view = folded.view
        # The room is rounded down, so the fold may cut a request that fits the budget itself.
        idle = request.tokens <= bound.budget and all(terms.policy.waits_for_overflow for terms in schedule)
        if idle and all(terms.room == schedule[0].room for terms in schedule):
            view = _whole(view, request)

        self._writes[chain.hashes[-1]] = structs.replace(
            entry, fallbacks=folded.fallbacks, collections=view.collections, fit=fit
        )
        self._policy_source = program.fingerprint, program.source
        self._record.events += [Happening(e.turn, e.stage, e.kind, printable(e.why)) for e in view.events]
        if view.collections > (found.earlier.collections if found.earlier else 0):
            fell_back = any(event.kind == "fallback" for event in view.events)
            self._record.action = "fallback" if fell_back else "collected"
        return view

    def _policy(self) -> Policy:
        """As it applies to this request."""
        policy = self._route.policy
        if policy.recall.tool and not self._offers_recall:
            policy = structs.replace(policy, recall=structs.replace(policy.recall, tool=False))
        if self._request.loop_must_open and self._profile.thinking == "kept":
            return structs.replace(policy, select=structs.replace(policy.select, loop_opening=True))
        return policy

    def _timed(self, draft: Draft, name: str, stage: Stage) -> None:
        started = time.perf_counter()
        try:
            draft.apply(name, stage(draft))
        finally:
            self._seconds[name] += time.perf_counter() - started

    def _signed(self, entries: list[Entry]) -> tuple[Manner, int]:
        """How to render the thinking, and the tokens of what is left out."""
        request, profile = self._request, self._profile
        may_bind = request.dialect == "messages" or profile.thinking == "bound" or self._job.unbound
        if request.on_server or not (may_bind or any(message.signed_tokens for message in request.history)):
            return Manner(profile.reminders), 0
        # One record for all lanes and modes, since the provider knows of none.
        chain, signatures = (
            self._job.chain(request, "sent"),
            Signatures(request, entries, profile, adds_tool=self._offers_recall),
        )
        sent = signatures.sent(self._lookup.along(chain, Sent), refused=self._job.unbound)
        self._writes[chain.hashes[-1]] = sent
        if dropped := signatures.dropped(sent):
            count = f"{len(dropped)} message{'s' * (len(dropped) > 1)}"
            self._say(
                "wire", "thinking", f"dropped the signed thinking of {count}, since its prefix has changed"
            )
        return Manner(profile.reminders, sent.signed_from), sum(
            request.history[p].signed_tokens for p in dropped
        )

    def _rendered(self, entries: list[Entry], manner: Manner, *, changed: bool) -> Body | None:
        request = self._request
        if not changed and len(entries) == len(request.history) and all(entry.untouched for entry in entries):
            return None if request is self._job.request else Body(request.body, request.pieces)
        rendering = self._dialect.render(request, entries, manner)
        if "thinking" in rendering.changes:
            self._say(
                "wire",
                "thinking",
                "thinking is off until the user speaks: the loop's first block was dropped",
            )
        return Body(rendering.body, rendering.pieces)


def _whole(view: View, request: Request) -> View:
    if not view.collections:
        return view
    entries = {position: Entry(position, m.tokens) for position, m in enumerate(request.history)}
    items = [item._replace(fate=Fate.KEPT, stage="", why="") for item in view.items]
    return View(entries, items, sum(entry.tokens for entry in entries.values()))


def _refusal(request: Request, fit: Fit, bound: Bound) -> str:
    system = {m.key: m.tokens for m in request.history if m.role is Role.SYSTEM}
    return (
        f"The system messages and tools, which Graticule never cuts, take "
        f"{scaled(request.fixed_tokens + sum(system.values()), fit)} tokens, and the limit is "
        f"{bound.ceiling} tokens, of which the conversation needs at least {MIN_ROOM}."
    )
