"""The engine's front: rewrites a request, and again if the upstream complains, and learns from replies."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct

from graticule import tokens
from graticule.core.budget import MIN_ROOM, OverBudget, Room
from graticule.core.draft import Draft
from graticule.core.view import View
from graticule.engine.attempt import Attempt
from graticule.engine.calibration import Calibrations, after_overflow
from graticule.engine.chains import Chains
from graticule.engine.folding import Folded, Folder
from graticule.engine.job import Job, Rewrite
from graticule.engine.journal import Journal, Lookup
from graticule.engine.limits import Limits, fitted, refuse_if_over
from graticule.engine.lineage import trace
from graticule.engine.memory.scopes import promotions
from graticule.engine.recording import describe
from graticule.engine.rendering import render, stored_body
from graticule.engine.rows import Rows, new_record, printable
from graticule.store.memory import Memory
from graticule.store.records import Body, LoggedEvent, Promoted, Transaction
from graticule.store.store import Store
from graticule.wire import dialects
from graticule.wire.citations import numbering_of
from graticule.wire.complaints import Complaint, Overflow
from graticule.wire.document import Refusal
from graticule.wire.meter import Reading


class Rewriter:
    """Safe to call from several threads. It reads the store; writing is left to the caller."""

    def __init__(self, store: Store | None = None) -> None:
        self.dialects = dialects(tokens.count)
        self.journal = Journal(store)
        self.chains = Chains(self.journal, self.dialects["responses"])
        self._calibrations, self._folder, self._rows = Calibrations(), Folder(store), Rows()

    def __call__(self, job: Job) -> Rewrite:
        rewrite = self._rewrite(job)
        if not job.dry:
            self.journal.remember(rewrite.transaction.journal)
        return rewrite

    def _rewrite(self, job: Job) -> Rewrite:
        started = time.perf_counter()
        attempt = Attempt(job, self.dialects[job.request.dialect], Lookup(self.journal, job.origin))
        limits, folded = fitted(attempt, self._calibrations, self._fold)
        view = folded.draft.view if folded else None
        bodies = render(attempt, view)
        describe(attempt, limits, folded, bodies)
        attempt.writes |= trace(attempt.record, job.request.history, attempt.lookup)

        request, record = attempt.request, attempt.record
        body = _outgoing(attempt, bodies.sent)
        promoted = _promoted(attempt, folded.draft) if folded else ()
        policy = folded.policy if folded else self._folder.compiled(job.route.policy)
        transaction = Transaction(
            caller=job.caller,
            record=record,
            rows=self._rows(request, view),
            messages=[*request.head, *request.history],
            original=stored_body(job.request.body, job.request.pieces),
            expanded=None if request is job.request else stored_body(request.body, request.pieces),
            rewritten=bodies.rewritten,
            journal=attempt.writes,
            policy=(policy.fingerprint, policy.source),
        )
        attempt.seconds["total"] = time.perf_counter() - started
        record.timings_ms = {name: round(1000 * seconds, 3) for name, seconds in attempt.seconds.items()}
        return Rewrite(
            job=job,
            body=body,
            sent_keys=bodies.sent.keys if bodies.sent else job.request.pieces.keys,
            transaction=transaction,
            fit=limits.fit,
            counted=bodies.tokens,
            draft=_draft(attempt, folded),
            offer=attempt.deferral.offer(view) if attempt.deferral else None,
            store_problem=attempt.lookup.problem,
            commission=folded.commission if folded else None,
            used=folded.used if folded else (),
            promoted=promoted,
            numbering=numbering_of(request, view.entries.values()) if view and not record.shadow else {},
        )

    def _fold(self, attempt: Attempt, limits: Limits) -> Folded | None:
        """None if the request is to go as it is."""
        job, request, policy = attempt.job, attempt.request, attempt.job.route.policy
        if policy.withholds and not job.sees_reply:
            attempt.say(
                "rounds", "warning", "the rules are stated but not enforced: no reply passes through here"
            )
        if policy.defer_tools.enabled and not job.sees_reply:
            attempt.say("tools", "note", "no tool is deferred: no reply passes through here")
        attempt.record.unbounded = job.unbounded
        if request.on_server or not policy.enabled:
            return None
        if request.history:
            with suppress(OverBudget):
                folded = self._folder(attempt, limits)
                events = folded.draft.view.events
                attempt.record.events += [
                    LoggedEvent(e.turn, e.stage, e.kind, printable(e.why)) for e in events
                ]
                return folded
        refuse_if_over(attempt, limits)
        return None

    def refused(self, job: Job) -> Transaction:
        """What the log keeps of a request that could not be rewritten."""
        request, policy = job.request, self._folder.compiled(job.route.policy)
        record = new_record("refused", request, job.route, job.caller)
        record.tokens_before = request.tokens
        record.scope = job.memory.scope if job.memory else None
        visits = trace(record, request.history, Lookup(self.journal))
        self.journal.remember(visits)
        return Transaction(
            caller=job.caller,
            record=record,
            rows=self._rows(request, None),
            messages=[*request.head, *request.history],
            original=stored_body(request.body, request.pieces),
            journal=visits,
            policy=(policy.fingerprint, policy.source),
        )

    def cured(self, refused: Rewrite, complaint: Complaint) -> Rewrite | None:
        """Another rewrite that answers the upstream's complaint, if there is one and it is the first."""
        job, record = refused.job, refused.record
        if isinstance(complaint, Overflow):
            if job.fit or job.route.shadow or not job.route.policy.enabled:
                return None
            if (fit := after_overflow(refused, complaint)) is None:
                return None
            job, why = (
                replace(job, fit=fit),
                f"the upstream refused {record.tokens_after:,} tokens as too many",
            )
        elif job.unbound:
            return None
        else:
            job, why = replace(job, unbound=True), "the upstream refused a thinking block's signature"
        try:
            rewrite = self._rewrite(job)
        except Refusal:
            return None
        if rewrite.body == refused.body:
            return None
        self.journal.remember(rewrite.transaction.journal)
        if isinstance(complaint, Overflow) and complaint.limit:
            self._calibrations.share(rewrite.fit, job.route, job.caller)
        earlier = [event for event in record.events if event.kind == "retry"]
        rewrite.record.id, rewrite.record.parent = record.id, record.parent
        rewrite.record.events += [*earlier, LoggedEvent(rewrite.turn, "upstream", "retry", why)]
        return rewrite

    def learn(self, rewrite: Rewrite, reading: Reading) -> dict[bytes, Struct]:
        return self._calibrations.learn(rewrite, reading)


def _outgoing(attempt: Attempt, sent: Body | None) -> bytes:
    request, chained = attempt.job.request, attempt.job.chained
    if chained is None:
        return sent.data if sent else request.body
    view = attempt.dialect.parse(sent.data, request.implied) if sent else request
    attempt.writes |= chained.renewed
    if chained.is_masked:
        attempt.say(
            "wire", "warning", "the store masks a credential of this chain, so a new chain will lack it"
        )
    if chained.link and not chained.is_extended_by(view.pieces.keys):
        attempt.say("wire", "note", "the view no longer extends the provider's chain, so it begins a new one")
    return chained.outgoing(attempt.dialect, view)


def _promoted(attempt: Attempt, draft: Draft) -> tuple[Memory, ...]:
    """Each message is offered once, under whatever policy or budget, or it would undo later changes."""
    job = attempt.job
    if not (job.memory and draft.policy.memory.promote) or job.route.shadow:
        return ()
    chain = job.chain(attempt.request, "promoted", job.memory.scope)
    found = attempt.lookup.along(chain, Promoted)
    attempt.writes[chain.hash_at()] = Promoted()
    return () if found.same else tuple(promotions(draft, found.point, job.memory.author, time.time()))


def _draft(attempt: Attempt, folded: Folded | None) -> Draft | None:
    if folded and (attempt.offers_recall or attempt.job.dry):
        return folded.draft
    if not attempt.offers_recall:
        return None
    draft = Draft(attempt.request.history, View(), attempt.policy(), Room(MIN_ROOM, MIN_ROOM), tokens.count)
    draft.append(len(draft.history))
    return draft
