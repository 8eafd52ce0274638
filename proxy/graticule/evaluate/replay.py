"""Replays a session request by request, and scores what each method would have sent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from graticule.core.conversation import Role
from graticule.evaluate.billing import Billing
from graticule.evaluate.evidence import Needs, needs_of
from graticule.evaluate.logs.transcript import Usage
from graticule.evaluate.methods import Method, Prompt, Subject, budget_for, whole
from graticule.evaluate.sessions import Dialects, Session, Step
from graticule.evaluate.totals import Totals
from graticule.settings.routes import Route
from graticule.wire.document import Refusal
from graticule.wire.pieces import Piece
from graticule.wire.request import Request


class Track(NamedTuple):
    """Where one way of running the session stands after a request."""

    history: tuple[Piece, ...] = ()
    """What the agent holds."""
    prompt: Prompt = Prompt(0, ())
    """What the model was sent."""


@dataclass(frozen=True)
class Outcome:
    track: Track
    usage: Usage
    cost: float
    broke: bool
    compacted: bool
    missed: Needs
    refused: bool = False


class _Tracks(NamedTuple):
    recorded: Track
    uncompacted: tuple[Piece, ...]
    subjects: list[Track]


@dataclass(frozen=True)
class _Moment:
    """One request of a session, and what it comes to under each method."""

    step: Step
    billing: Billing
    needs: Needs
    earlier: Track
    """Where the recording stood before it."""
    request_with: Callable[[tuple[Piece, ...]], Request]

    @property
    def compaction_cost(self) -> float:
        return self.billing.compaction_cost(self.earlier.prompt.tokens)

    def as_recorded(self, now: Track) -> Outcome:
        return self._outcome(now, self.earlier, self.step.call.usage, compacts=bool(self.step.compaction))

    def under(self, method: Method, route: Route, before: Track, recorded: Outcome) -> Outcome:
        # An agent compacts when it is told that its prompt is large, and so not after a shorter one.
        compacts = recorded.compacted and before.prompt.tokens >= self.earlier.prompt.tokens
        history = recorded.track.history if compacts else (*before.history, *self.step.added)
        try:
            prompt = method(self.request_with(history), route)
        except Refusal:
            # The agent would have stopped here, which saves nothing and keeps nothing.
            return replace(recorded, missed=self.needs, refused=True)
        if _same(prompt, recorded.track.prompt) and (compacts or _same(before.prompt, self.earlier.prompt)):
            return recorded
        return self._outcome(Track(history, prompt), before, None, compacts=compacts)

    def _outcome(self, now: Track, before: Track, reported: Usage | None, *, compacts: bool) -> Outcome:
        extends = now.prompt.extends(before.prompt)
        usage = reported or self.billing.usage(now.prompt.tokens, before.prompt.tokens if extends else 0)
        cost = self.billing.cost(usage) + (self.compaction_cost if compacts else 0)
        return Outcome(now, usage, cost, not extends, compacts, self.needs.missing_from(now.prompt.messages))


class Replay:
    """Iterating it adds to the totals, and yields after each request."""

    def __init__(
        self, session: Session, subjects: Sequence[Subject], dialects: Dialects, totals: Totals
    ) -> None:
        self._session, self._subjects, self._totals = session, subjects, totals
        self._dialect = dialects[session.template.dialect]
        self._methods = [subject.start(dialects) for subject in subjects]
        self._routes: dict[str, list[Route]] = {}

    def __iter__(self) -> Iterator[None]:
        steps, last = self._session.steps, None
        self._totals.conversations += 1
        waiting = Counter(step.previous for step in steps)
        tracks: dict[Step | None, _Tracks] = {None: _Tracks(Track(), (), [Track()] * len(self._subjects))}
        for step in steps:
            tracks[step] = self._advance(step, last, tracks[step.previous])
            waiting[step.previous] -= 1
            if not waiting[step.previous]:
                del tracks[step.previous]
            last = step
            yield

    def _advance(self, step: Step, last: Step | None, before: _Tracks) -> _Tracks:
        held = step.compaction.history if step.compaction else (*before.recorded.history, *step.added)
        history, uncompacted = tuple(held), (*before.uncompacted, *step.added)
        request_with = cache(partial(self._request, step))
        request = request_with(history)
        routes = self._routes_for(request)
        billing = Billing(self._session, step, last, round(request.fixed_tokens * routes[0].ratio))
        moment = _Moment(step, billing, self._needs(step, uncompacted), before.recorded, request_with)

        recorded = moment.as_recorded(Track(history, whole(request, routes[0])))
        outcomes = [
            moment.under(method, route, track, recorded)
            for method, route, track in zip(self._methods, routes, before.subjects, strict=True)
        ]
        if step.counts:
            self._count_recorded(moment, recorded)
            for index, (outcome, route) in enumerate(zip(outcomes, routes, strict=True)):
                self._count(index, moment, outcome, budget_for(request, route))
        return _Tracks(recorded.track, uncompacted, [outcome.track for outcome in outcomes])

    def _routes_for(self, request: Request) -> list[Route]:
        if request.model not in self._routes:
            self._routes[request.model] = [s.route(request, self._session.ratio) for s in self._subjects]
        return self._routes[request.model]

    def _request(self, step: Step, history: Sequence[Piece]) -> Request:
        template = self._session.template
        changes = {"model": step.call.model} if "model" in template.fields else None
        return self._dialect.reparsed(template, history, changes)

    def _needs(self, step: Step, history: tuple[Piece, ...]) -> Needs:
        if not step.reply:
            return Needs()
        answered = self._request(step, (*history, *step.reply))
        *prompt, reply = (*answered.head, *answered.history)
        self._totals.called.update(call.name for call in reply.calls)
        return needs_of(reply, prompt) if reply.role is Role.ASSISTANT else Needs()

    def _count(self, index: int, moment: _Moment, outcome: Outcome, budget: int) -> None:
        needs, missed, totals = moment.needs, outcome.missed, self._totals
        totals.budgets[index] = max(budget, totals.budgets.get(index, 0))
        totals.by_subject[index].add(
            requests=1,
            refused=outcome.refused,
            over_budget=not outcome.refused and outcome.track.prompt.tokens > budget,
            breaks=outcome.broke,
            compactions=outcome.compacted,
            tokens=outcome.usage.prompt,
            cost=outcome.cost,
            dollars=outcome.cost * (moment.billing.price.dollars or 0),
            starved=outcome.refused or bool(missed.names or missed.lines),
            names=len(needs.names),
            lines=len(needs.lines),
            names_missed=len(missed.names),
            lines_missed=len(missed.lines),
        )

    def _count_recorded(self, moment: _Moment, outcome: Outcome) -> None:
        step, billing = moment.step, moment.billing
        totals, rate, fixed_cost = self._totals, billing.price.dollars or 0, billing.fixed_cost(outcome.usage)
        totals.requests += 1
        if not rate:
            totals.unpriced.add(step.call.model)
        totals.recorded.add(
            requests=1,
            tokens=outcome.usage.prompt,
            cost=outcome.cost,
            dollars=outcome.cost * rate,
            starved=bool(outcome.missed.names or outcome.missed.lines),
            compactions=outcome.compacted,
            compaction_dollars=moment.compaction_cost * rate,
            shrank=billing.shrank,
            fixed_tokens=billing.fixed,
            fixed_cost=fixed_cost,
            fixed_dollars=fixed_cost * rate,
        )
        if usage := step.call.usage:
            totals.recorded.add(
                reported_requests=1,
                reported_tokens=usage.prompt,
                reported_cached=usage.cached,
                reported_written=usage.written,
            )
        totals.tool_sizes |= self._session.tools
        totals.tool_costs.add(fixed_cost / self._session.template.fixed_tokens, **self._session.tools)


def _same(one: Prompt, other: Prompt) -> bool:
    return len(one.messages) == len(other.messages) and one.extends(other)
