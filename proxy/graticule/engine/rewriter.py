"""Rewrites a parsed request under a route, and accounts for what it did."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, replace

from msgspec import Struct, structs

from graticule import tokens
from graticule.core.budget import MIN_ROOM, Bound, OverBudget
from graticule.core.conversation import Role
from graticule.core.draft import Draft, Stage
from graticule.core.fold import Chain, Fold
from graticule.core.policy import Policy
from graticule.core.view import Entry, Fate, View
from graticule.engine.fit import Fits, after_overflow, after_usage, bound_for, scaled
from graticule.engine.journal import Found, Journal, Lookup
from graticule.engine.rows import new_record, printable, rows_of
from graticule.engine.terms import Programs, continued
from graticule.engine.thinking import Signatures
from graticule.settings.routes import Route
from graticule.stages.summaries import asks_for_summary
from graticule.store.records import Body, Fit, Happening, JournalEntry, Record, Sent, Transaction
from graticule.store.sqlite import Store
from graticule.wire import dialects
from graticule.wire.complaints import Complaint, Overflow
from graticule.wire.dialect import Manner
from graticule.wire.document import Refusal
from graticule.wire.profiles import PROFILES, profile_for
from graticule.wire.replies import OVERFLOW
from graticule.wire.request import Request


@dataclass(frozen=True)
class Job:
    request: Request
    route: Route
    caller: str = ""
    dry: bool = False
    """Nothing will be sent, so nothing is journalled."""
    fit: Fit | None = None
    unbound: bool = False
    """These two are what the upstream said of an attempt just now."""


@dataclass(frozen=True)
class Rewrite:
    job: Job
    body: bytes
    """What to send upstream."""
    transaction: Transaction
    fit: Fit
    counted: int
    """The tokens of that body, before the ratio."""
    store_problem: str | None = None

    @property
    def record(self) -> Record:
        return self.transaction.record


class Rewriter:
    """Safe to call from several threads. It reads the store; writing is left to the caller."""

    def __init__(self, store: Store | None = None) -> None:
        self.dialects = dialects(tokens.count)
        self.journal = Journal(store)
        self.programs = Programs(store)
        self.fits = Fits()
        self.fold = Fold(tokens.count)

    def __call__(self, job: Job) -> Rewrite:
        rewrite = _Rewriting(self, job).run()
        if not job.dry:
            self.journal.remember(rewrite.transaction.journal)
        return rewrite

    def cured(self, refused: Rewrite, complaint: Complaint) -> Rewrite | None:
        """Another rewrite that answers the upstream's complaint, if there is one and it is the first."""
        job, record = refused.job, refused.record
        if isinstance(complaint, Overflow):
            if job.fit or job.route.shadow or not job.route.policy.enabled:
                return None
            fit = after_overflow(refused.fit, complaint, refused.counted, job.request.max_output)
            job, why = (
                replace(job, fit=fit),
                f"the upstream refused {record.tokens_after:,} tokens as too many",
            )
        elif job.unbound:
            return None
        else:
            job, why = replace(job, unbound=True), "the upstream refused a thinking block's signature"
        try:
            rewrite = _Rewriting(self, job).run()
        except Refusal:
            return None
        if rewrite.body == refused.body:
            return None
        self.journal.remember(rewrite.transaction.journal)
        if isinstance(complaint, Overflow) and complaint.limit:
            self.fits.share(rewrite.fit, job.route, job.caller)
        earlier = [event for event in record.events if event.kind == "retry"]
        rewrite.record.id, rewrite.record.parent = record.id, record.parent
        rewrite.record.events += [*earlier, Happening(_turn(rewrite.transaction), "upstream", "retry", why)]
        return rewrite

    def learn(self, rewrite: Rewrite, prompt_tokens: int) -> dict[bytes, Struct]:
        """Take in the size that the upstream reported. Returns what to add to the stored journal."""
        job = rewrite.job
        fit = rewrite.fit if job.route.shadow else after_usage(rewrite.fit, rewrite.counted, prompt_tokens)
        entries = rewrite.transaction.journal.items() if fit != rewrite.fit else ()
        learned: dict[bytes, Struct] = {
            key: structs.replace(entry, learned=fit)
            for key, entry in entries
            if isinstance(entry, JournalEntry)
        }
        if learned:
            self.journal.remember(learned)
            known = self.fits.of(Found(None), fit.model, job.route, job.caller)
            self.fits.share(structs.replace(known, ratio=fit.ratio), job.route, job.caller)
        return learned


class _Rewriting:
    def __init__(self, rewriter: Rewriter, job: Job) -> None:
        self._rewriter, self._job = rewriter, job
        self._request, self._route = request, route = job.request, job.route
        self._profile = PROFILES.get(route.profile or "") or profile_for(
            request.dialect, request.model, route.upstream.url
        )
        self._lookup = Lookup(rewriter.journal)
        self._record = new_record("untouched", request, route, job.caller)
        self._writes: dict[bytes, Struct] = {}
        self._policy_source: tuple[str, bytes] | None = None
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def run(self) -> Rewrite:
        started, request, route, record = time.perf_counter(), self._request, self._route, self._record
        chain = self._chain(route.lane, route.shadow)
        found = self._lookup.along(chain, JournalEntry)
        fit = self._job.fit or self._rewriter.fits.of(found, request.model, route, self._job.caller)
        bound = bound_for(request, route, fit, stretched=False)
        if scaled(request.tokens, fit) > bound.budget and self._may_stretch():
            bound, chain = bound_for(request, route, fit, stretched=True), self._chain("summary")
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
        record.ratio, record.tokens_before = fit.ratio, scaled(request.tokens, fit)
        record.tokens_after = scaled(counted, fit)
        record.budget = max(bound.budget, min(record.tokens_after, bound.ceiling))
        self._seconds["total"] = time.perf_counter() - started
        record.timings_ms = {name: round(1000 * seconds, 3) for name, seconds in self._seconds.items()}
        transaction = Transaction(
            caller=self._job.caller,
            record=record,
            rows=rows_of(request, view),
            messages=[*request.head, *request.history],
            original=Body(request.body, request.pieces),
            rewritten=rewritten,
            journal=self._writes,
            policy=self._policy_source,
        )
        return Rewrite(
            self._job, sent.data if sent else request.body, transaction, fit, counted, self._lookup.problem
        )

    def _chain(self, *lane: object) -> Chain:
        return Chain(self._request.history, repr((self._job.caller, self._request.dialect, *lane)).encode())

    def _say(self, stage: str, kind: str, reason: str) -> None:
        turn = sum(message.role is Role.ASSISTANT for message in self._request.history)
        self._record.events.append(Happening(turn, stage, kind, reason))

    def _may_stretch(self) -> bool:
        setting = self._route.policy.stretch_summaries
        allowed = setting == "always" or (setting == "auto" and self._route.budget == "auto")
        return allowed and wants_summary(self._request)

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
        request, programs = self._request, self._rewriter.programs
        program = programs.of(self._policy())
        entry = continued(found, len(request.history), program, bound.room(request.fixed_tokens))
        schedule = programs.schedule(entry.stints, program)
        folded = self._rewriter.fold(chain, schedule, entry.fallbacks, self._timed)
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
        policy = self._route.policy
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
        chain, signatures = self._chain("sent"), Signatures(request, entries, profile)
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
            return None
        rendering = self._rewriter.dialects[request.dialect].render(request, entries, manner)
        if "thinking" in rendering.changes:
            self._say(
                "wire",
                "thinking",
                "thinking is off until the user speaks: the loop's first block was dropped",
            )
        return Body(rendering.body, rendering.pieces)


def wants_summary(request: Request) -> bool:
    spoken = (message for message in reversed(request.history) if message.role is not Role.SYSTEM)
    last = next(spoken, None)
    return request.compacts or (last is not None and last.role is Role.USER and asks_for_summary(last.text))


def _turn(transaction: Transaction) -> int:
    return transaction.rows[-1].turn if transaction.rows else 0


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
