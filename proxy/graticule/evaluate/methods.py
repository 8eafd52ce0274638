"""The ways to shorten a request that a replay compares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from graticule.core.conversation import Message, Role
from graticule.core.policy import Budget, Policy
from graticule.engine.calibration import bound_for, scaled
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.evaluate.sessions import Dialects
from graticule.settings.routes import Route, Routes
from graticule.store.records import Calibration
from graticule.wire.request import Request

NO_PROXY, SLIDING_WINDOW = "no proxy", "sliding window"


class Prompt(NamedTuple):
    tokens: int
    """As the model counts them."""
    messages: Sequence[Message]

    def extends(self, earlier: Prompt) -> bool:
        known = len(earlier.messages)
        return [m.key for m in self.messages[:known]] == [m.key for m in earlier.messages]


Method = Callable[[Request, Route], Prompt]
"""It sees the requests of one session in order, and raises `Refusal` for one that it cannot fit."""


class Subject(NamedTuple):
    """One method at one budget."""

    name: str
    budget: Budget
    routes: Routes
    start: Callable[[Dialects], Method]
    policy: Policy | None = None
    """In place of the one that the routes give."""

    def route(self, request: Request, ratio: float | None) -> Route:
        """The terms that the server would give this request."""
        route = self.routes.route(request.model, request.dialect)
        return replace(
            route,
            policy=self.policy or route.policy,
            budget=self.budget,
            shadow=False,
            ratio=ratio or route.ratio,
        )


def budget_for(request: Request, route: Route) -> int:
    return bound_for(request, route, _fit(route), stretched=False).budget


def whole(request: Request, route: Route) -> Prompt:
    return Prompt(scaled(request.tokens, _fit(route)), [*request.head, *request.history])


def sliding_window(request: Request, route: Route) -> Prompt:
    """The opening, and as many of the newest exchanges as fit."""
    history, tokens, budget = request.history, request.tokens, budget_for(request, route) / route.ratio
    starts = [i for i, message in enumerate(history) if message.role is Role.ASSISTANT] or [len(history)]
    cut = starts[0]
    for start in starts[1:]:
        if tokens <= budget:
            break
        tokens, cut = tokens - sum(message.tokens for message in history[cut:start]), start
    return Prompt(scaled(tokens, _fit(route)), [*request.head, *history[: starts[0]], *history[cut:]])


class Proxy:
    """The same path as the server's, down to the bytes."""

    def __init__(self, dialects: Dialects) -> None:
        self._dialects, self._rewriter = dialects, Rewriter()
        self._idle = True

    def __call__(self, request: Request, route: Route) -> Prompt:
        prompt = whole(request, route)
        # Such a request is promised to pass untouched, and most sessions have no other.
        self._idle &= route.policy.waits_for_overflow and prompt.tokens <= budget_for(request, route)
        if self._idle:
            return prompt
        body = self._rewriter(Job(request, route)).body
        return whole(self._dialects[request.dialect].parse(body, request.implied), route)


def _fit(route: Route) -> Calibration:
    return Calibration("", route.ratio)


def ablations(policy: Policy) -> Iterator[tuple[str, Policy]]:
    def changed(section: str, **values: Any) -> Policy:
        return structs.replace(policy, **{section: structs.replace(getattr(policy, section), **values)})

    for stage in ("classify", "select", "project", "simplify", "displace", "layer", "recall"):
        yield f"{stage} off", changed(stage, enabled=False)
    yield "aggregate off", changed("simplify", aggregate=False)
    yield "reconnaissance off", changed("layer", reconnaissance=False)
    yield "ghost notes off", changed("recall", ghost_tokens=0)
    for eviction, name in (("awe", "AWE"), ("density", "score without lists"), ("oldest", "oldest first")):
        if eviction != policy.select.eviction:
            yield name, changed("select", eviction=eviction)
