"""Rewrites a parsed request under a route, and accounts for what it did."""

from __future__ import annotations

import secrets
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from hashlib import sha256

from graticule import tokens
from graticule.core.budget import MIN_ROOM, Bound, OverBudget
from graticule.core.conversation import Role
from graticule.core.draft import Draft, Stage
from graticule.core.fold import Chain, Fold
from graticule.core.view import Entry, Fate, View
from graticule.engine.journal import Journal
from graticule.engine.rows import rows_of
from graticule.settings.routes import Route
from graticule.store.records import Body, Happening, JournalEntry, Record, Transaction
from graticule.store.sqlite import Store
from graticule.windows import Window, window_of
from graticule.wire.document import Refusal
from graticule.wire.request import Request


@dataclass(frozen=True)
class Rewrite:
    body: bytes
    """What to send upstream."""
    transaction: Transaction
    store_problem: str | None = None

    @property
    def record(self) -> Record:
        return self.transaction.record


def new_record(action: str) -> Record:
    return Record(id=secrets.token_hex(6), time=time.time(), action=action)


def printable(text: str, most: int = 500) -> str:
    """Fit for a record: short, and without the lone surrogates that JSON encoders refuse."""
    return text[:most].encode("utf-8", "replace").decode()


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    def __call__(self, draft: Draft, name: str, stage: Stage) -> None:
        started = time.perf_counter()
        try:
            draft.apply(name, stage(draft))
        finally:
            self.seconds[name] += time.perf_counter() - started


class Rewriter:
    """Safe to call from several threads. It reads the journal; writing is left to the caller."""

    def __init__(self, store: Store | None = None) -> None:
        self._journal = Journal(store)
        self._fold = Fold(tokens.count)

    def __call__(self, request: Request, route: Route, caller: str = "") -> Rewrite:
        started, record = time.perf_counter(), new_record("untouched")
        record.model, record.policy, record.shadow = printable(request.model), route.policy_name, route.shadow
        record.tokens_before = record.tokens_after = request.tokens
        opening = b"".join(message.key for message in request.history[: _opening_length(request)])
        record.conversation = sha256(caller.encode() + opening).hexdigest()[:8]
        record.events = [Happening(0, "wire", "warning", notice) for notice in request.notices]
        usable = 0
        if route.budget == "auto":
            usable = (Window(route.window) if route.window else window_of(request.model)).usable(
                request.max_output
            )
        bound = Bound.of(route.budget, usable, request.fixed_tokens)
        record.budget = bound.budget

        messages = [*request.head, *request.history]
        transaction = Transaction(
            caller, record, messages=messages, original=Body(request.body, request.pieces)
        )
        rewrite = None
        try:
            if route.policy.enabled and request.history:
                rewrite = self._rewrite(request, route, bound, transaction)
            elif route.policy.enabled and request.tokens > bound.ceiling:
                raise OverBudget
        except OverBudget:
            if request.tokens > bound.ceiling:
                record.error = _refusal(request, bound)
                if not route.shadow:
                    raise Refusal(record.error, "messages", "context_length_exceeded") from None
        record.timings_ms["total"] = round(1000 * (time.perf_counter() - started), 3)
        return rewrite or Rewrite(request.body, replace(transaction, rows=rows_of(request, None)))

    def _rewrite(self, request: Request, route: Route, bound: Bound, transaction: Transaction) -> Rewrite:
        record, stopwatch = transaction.record, _Stopwatch()
        chain = Chain(request.history, repr((transaction.caller, route.lane, route.shadow)).encode())
        program = self._journal.program(route.policy)
        past = self._journal.past(chain, program, bound.room(request.fixed_tokens))
        schedule = self._journal.schedule(past, program)
        folded = self._fold(chain, schedule, past.fallbacks, stopwatch)
        view = folded.view
        # The room is rounded down, so the fold may cut a request that fits the budget itself.
        idle = request.tokens <= bound.budget and all(terms.policy.waits_for_overflow for terms in schedule)
        if idle and all(terms.room == schedule[0].room for terms in schedule):
            view = _whole(view, request)

        entry = JournalEntry(past.stints, folded.fallbacks, view.collections)
        self._journal.remember(chain.hashes[-1], entry)
        transaction = replace(
            transaction,
            rows=rows_of(request, view),
            journal=(chain.hashes[-1], entry),
            policy=(program.fingerprint, program.source),
        )
        record.timings_ms = {name: round(1000 * seconds, 3) for name, seconds in stopwatch.seconds.items()}
        record.events += [Happening(e.turn, e.stage, e.kind, printable(e.why)) for e in view.events]
        record.tokens_after = request.fixed_tokens + view.tokens
        record.budget = (
            max(record.budget, record.tokens_after) if bound.ceiling > bound.budget else record.budget
        )
        entries = view.ordered()
        collected = view.collections > past.collections
        if collected and any(event.kind == "fallback" for event in view.events):
            record.action = "fallback"
        if len(entries) == len(request.history) and all(entry.untouched for entry in entries):
            return Rewrite(request.body, transaction, past.problem)
        if record.action != "fallback":
            record.action = "collected" if collected else "appended"
        body, pieces = request.render(entries)
        transaction = replace(transaction, rewritten=Body(body, pieces))
        return Rewrite(request.body if route.shadow else body, transaction, past.problem)


def _opening_length(request: Request) -> int:
    return next(
        (i for i, m in enumerate(request.history) if i and m.role is Role.ASSISTANT), len(request.history)
    )


def _whole(view: View, request: Request) -> View:
    if not view.collections:
        return view
    entries = {position: Entry(position, m.tokens) for position, m in enumerate(request.history)}
    items = [item._replace(fate=Fate.KEPT, stage="", why="") for item in view.items]
    return View(entries, items, sum(entry.tokens for entry in entries.values()))


def _refusal(request: Request, bound: Bound) -> str:
    needed = request.fixed_tokens + sum(
        {m.key: m.tokens for m in request.history if m.role is Role.SYSTEM}.values()
    )
    return (
        f"The system messages and tools, which Graticule never cuts, take {needed} tokens, and the limit is "
        f"{bound.ceiling} tokens, of which the conversation needs at least {MIN_ROOM}."
    )
