"""One rewrite, step by step: inner rounds, budget, fold, thinking, bytes, and the account of it all."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from graticule import tokens
from graticule.core.budget import MIN_ROOM, Bound, OverBudget, Room
from graticule.core.conversation import Role
from graticule.core.draft import Draft, Stage
from graticule.core.policy import Policy
from graticule.core.view import Entry, View
from graticule.engine.fit import Fits, bound_for, scaled
from graticule.engine.folding import Folded, Folding, Place
from graticule.engine.job import Job, Rewrite
from graticule.engine.journal import Found, Journal, Lookup
from graticule.engine.memory import promotions
from graticule.engine.rows import Rows, new_record, printable
from graticule.engine.splices import expanded, offers_recall
from graticule.engine.thinking import Signatures
from graticule.store.memory import Memory
from graticule.store.records import Body, Fit, Happening, JournalEntry, Promoted, Sent, Transaction
from graticule.wire.citations import numbering_of
from graticule.wire.dialect import Dialect, Manner
from graticule.wire.document import Refusal
from graticule.wire.pieces import Pieces
from graticule.wire.profiles import PROFILES, profile_for
from graticule.wire.replies import OVERFLOW


@dataclass(frozen=True)
class Machinery:
    """What all rewrites share."""

    dialects: dict[str, Dialect]
    journal: Journal
    fits: Fits
    folding: Folding
    rows: Rows


class Rewriting:
    def __init__(self, parts: Machinery, job: Job) -> None:
        self._started, route = time.perf_counter(), job.route
        self._parts, self._job, self._route = parts, job, route
        self._dialect, self._lookup = parts.dialects[job.request.dialect], Lookup(parts.journal)
        self._record = new_record("untouched", job.request, route, job.caller)
        self._record.scope = job.memory.scope if job.memory else None
        self._request, splices = expanded(job, self._dialect, self._lookup)
        self._writes: dict[bytes, Struct] = dict(splices)
        self._offers_recall = offers_recall(job)
        named = PROFILES.get(route.profile or "")
        self._profile = named or profile_for(job.request.dialect, job.request.model, route.upstream.url)
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def run(self) -> Rewrite:
        job, request, record = self._job, self._request, self._record
        place, fit, bound = self._terms()
        folded = self._folded(place, fit, bound)
        view = folded.draft.view if folded else None
        rewritten, sent, counted = self._bodies(view)

        record.action = "appended" if rewritten else "untouched"
        if folded and folded.collected:
            fell_back = any(event.kind == "fallback" for event in folded.draft.view.events)
            record.action = "fallback" if fell_back else "collected" if rewritten else "untouched"
        self._count(place.found.earlier, fit, bound, counted)
        if folded:
            sizes = record.tokens_before, record.tokens_after
            self._writes[place.chain.hash_at()] = replace(folded.entry, fit=fit, sizes=sizes)
        promoted = self._promoted(folded.draft) if folded else ()
        transaction = Transaction(
            caller=job.caller,
            record=record,
            rows=self._parts.rows(request, view),
            messages=[*request.head, *request.history],
            original=_body(job.request.body, job.request.pieces),
            expanded=None if request is job.request else _body(request.body, request.pieces),
            rewritten=rewritten,
            journal=self._writes,
            policy=(folded.program.fingerprint, folded.program.source) if folded else None,
        )
        self._seconds["total"] = time.perf_counter() - self._started
        record.timings_ms = {name: round(1000 * seconds, 3) for name, seconds in self._seconds.items()}
        return Rewrite(
            job=job,
            body=sent.data if sent else job.request.body,
            transaction=transaction,
            fit=fit,
            counted=counted,
            draft=(folded.draft if folded else self._unfolded()) if self._offers_recall else None,
            store_problem=self._lookup.problem,
            stretch=folded.stretch if folded else None,
            used=folded.used if folded else (),
            promoted=promoted,
            numbering=numbering_of(request, view.entries.values()) if view and not record.shadow else {},
        )

    def _terms(self) -> tuple[Place, Fit, Bound]:
        job, request, route = self._job, self._request, self._route
        chain = job.chain(request, route.lane, route.shadow, job.memory and job.memory.scope)
        found = self._lookup.along(chain, JournalEntry)
        fit = job.fit or self._parts.fits.of(found, request.model, route, job.caller)
        bound = bound_for(request, route, fit, stretched=False)
        setting = route.policy.stretch_summaries
        may_stretch = setting == "always" or (setting == "auto" and route.budget == "auto")
        if may_stretch and scaled(request.tokens, fit) > bound.budget and job.wants_summary:
            self._say("budget", "note", "asks for a summary of the conversation, so it may fill the window")
            place = Place(job.chain(request, "summary"), Found(None), self._lookup)
            return place, fit, bound_for(request, route, fit, stretched=True)
        return Place(chain, found, self._lookup), fit, bound

    def _folded(self, place: Place, fit: Fit, bound: Bound) -> Folded | None:
        """None if the request is to go as it is."""
        job, request, policy = self._job, self._request, self._route.policy
        if policy.withholds and not job.sees_reply:
            self._say(
                "rounds", "warning", "the rules are stated but not enforced: no reply passes through here"
            )
        if request.on_server:
            self._say("wire", "note", "the provider holds the history, so the request passes through")
        if request.on_server or not policy.enabled:
            return None
        try:
            if request.history:
                folded = self._parts.folding(
                    job, request, self._policy(), bound.over(fit.ratio), place, self._timed
                )
                events = folded.draft.view.events
                self._record.events += [Happening(e.turn, e.stage, e.kind, printable(e.why)) for e in events]
                return folded
        except OverBudget:
            pass
        if scaled(request.tokens, fit) > bound.ceiling:
            system = {m.key: m.tokens for m in request.history if m.role is Role.SYSTEM}
            self._record.error = (
                "The system messages and tools, which Graticule never cuts, take "
                f"{scaled(request.fixed_tokens + sum(system.values()), fit)} tokens, and the limit is "
                f"{bound.ceiling} tokens, of which the conversation needs at least {MIN_ROOM}."
            )
            if not self._route.shadow:
                raise Refusal(self._record.error, "messages", OVERFLOW)
        return None

    def _promoted(self, draft: Draft) -> tuple[Memory, ...]:
        """Each message is offered once, under whatever policy or budget, or it would undo later changes."""
        job = self._job
        if not (job.memory and draft.policy.memory.promote) or self._route.shadow:
            return ()
        chain = job.chain(self._request, "promoted", job.memory.scope)
        found = self._lookup.along(chain, Promoted)
        self._writes[chain.hash_at()] = Promoted()
        return () if found.same else tuple(promotions(draft, found.point, job.memory.author, time.time()))

    def _policy(self) -> Policy:
        """As it applies to this request."""
        policy = self._route.policy
        if policy.recall.tool and not self._offers_recall:
            policy = replace(policy, recall=replace(policy.recall, tool=False))
        if self._request.loop_must_open and self._profile.thinking == "kept":
            policy = replace(policy, select=replace(policy.select, loop_opening=True))
        return policy

    def _unfolded(self) -> Draft:
        draft = Draft(self._request.history, View(), self._policy(), Room(MIN_ROOM, MIN_ROOM), tokens.count)
        draft.append(len(draft.history))
        return draft

    def _timed(self, draft: Draft, name: str, stage: Stage) -> None:
        started = time.perf_counter()
        try:
            draft.apply(name, stage(draft))
        finally:
            self._seconds[name] += time.perf_counter() - started

    def _bodies(self, view: View | None) -> tuple[Body | None, Body | None, int]:
        """The rewrite and what is sent, each None if that is the client's own body, and the rewrite's tokens."""
        request = self._request
        entries = view.ordered() if view else self._whole()
        counted = request.fixed_tokens + sum(entry.tokens for entry in entries)
        manner, dropped = self._signed(self._whole() if self._route.shadow else entries)
        rewritten = self._rendered(entries, manner, changed=bool(dropped))
        if self._route.shadow:
            return rewritten, self._rendered(self._whole(), manner, changed=bool(dropped)), counted
        return rewritten, rewritten, counted - dropped

    def _whole(self) -> list[Entry]:
        return [Entry(position, message.tokens) for position, message in enumerate(self._request.history)]

    def _signed(self, entries: list[Entry]) -> tuple[Manner, int]:
        """How to render the thinking, and the tokens of what is left out."""
        request, profile = self._request, self._profile
        may_bind = request.dialect == "messages" or profile.thinking == "bound" or self._job.unbound
        if request.on_server or not (may_bind or any(message.signed_tokens for message in request.history)):
            return Manner(profile.reminders), 0
        # One record for all lanes and modes, since the provider knows of none.
        chain = self._job.chain(request, "sent")
        signatures = Signatures(request, entries, profile, adds_tool=self._offers_recall)
        sent = signatures.sent(self._lookup.along(chain, Sent), refused=self._job.unbound)
        self._writes[chain.hash_at()] = sent
        if dropped := [request.history[position].signed_tokens for position in signatures.dropped(sent)]:
            count = f"{len(dropped)} message{'s' * (len(dropped) > 1)}"
            self._say("wire", "thinking", f"dropped the signed thinking of {count}, whose prefix has changed")
        return Manner(profile.reminders, sent.signed_from), sum(dropped)

    def _rendered(self, entries: list[Entry], manner: Manner, *, changed: bool) -> Body | None:
        request = self._request
        if not changed and len(entries) == len(request.history) and all(entry.untouched for entry in entries):
            return None if request is self._job.request else _body(request.body, request.pieces)
        rendering = self._dialect.render(request, entries, manner)
        if "thinking" in rendering.changes:
            self._say(
                "wire", "thinking", "thinking is off until the user speaks: the loop lost its first block"
            )
        return _body(rendering.pieces.source, rendering.pieces)

    def _count(self, earlier: JournalEntry | None, fit: Fit, bound: Bound, counted: int) -> None:
        record = self._record
        record.ratio = fit.ratio
        record.tokens_before = scaled(self._job.request.tokens, fit)
        record.tokens_after = scaled(counted, fit)
        record.budget = max(bound.budget, min(record.tokens_after, bound.ceiling))
        if earlier:
            extends = record.action in ("untouched", "appended")
            cached = earlier.sizes[1] if extends else scaled(self._request.fixed_tokens, fit)
            record.cached_before = min(earlier.sizes[0], record.tokens_before)
            record.cached_after = min(cached, record.tokens_after)

    def _say(self, stage: str, kind: str, reason: str) -> None:
        turn = sum(message.role is Role.ASSISTANT for message in self._request.history)
        self._record.events.append(Happening(turn, stage, kind, reason))


def _body(data: bytes, pieces: Pieces) -> Body:
    """One whose messages are not evenly separated, which no SDK sends, is stored in one piece."""
    in_place = pieces and pieces.source is data
    return Body(data, pieces.keys, pieces.offsets, pieces.separator) if in_place else Body(data)
