"""Replays a recorded conversation request by request, and scores what each method would have sent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from graticule.core.conversation import Message, Role
from graticule.core.fold import Chain
from graticule.core.policy import Policy
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.evaluate.evidence import needs_by_reply
from graticule.settings.routes import Route
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal
from graticule.wire.request import Request

CACHE_WRITE, CACHE_READ = 1.25, 0.1
"""Prices relative to plain input."""


class Prompt(NamedTuple):
    tokens: int
    messages: Sequence[Message]


Dialects = Mapping[str, Dialect]
Method = Callable[[Request], Prompt]


def no_proxy(request: Request) -> Prompt:
    return Prompt(request.tokens, [*request.head, *request.history])


def sliding_window(budget: int) -> Method:
    """The opening, and as many of the newest exchanges as fit."""

    def method(request: Request) -> Prompt:
        history, tokens = request.history, request.tokens
        starts = [i for i, message in enumerate(history) if message.role is Role.ASSISTANT] or [len(history)]
        cut = starts[0]
        for start in starts[1:]:
            if tokens <= budget:
                break
            tokens, cut = tokens - sum(message.tokens for message in history[cut:start]), start
        return Prompt(tokens, [*request.head, *history[: starts[0]], *history[cut:]])

    return method


def through(policy: Policy, budget: int, dialects: Dialects) -> Method:
    """The same path as the server's, down to the bytes."""
    rewriter, route = Rewriter(), Route("", policy, budget)
    return lambda request: no_proxy(dialects[request.dialect].parse(rewriter(Job(request, route)).body))


def ablations(policy: Policy) -> Iterator[tuple[str, Policy]]:
    def changed(section: str, **values: Any) -> Policy:
        return replace(policy, **{section: replace(getattr(policy, section), **values)})

    for stage in ("classify", "select", "project", "simplify", "displace", "layer", "recall"):
        yield f"{stage} off", changed(stage, enabled=False)
    yield "aggregate off", changed("simplify", aggregate=False)
    yield "reconnaissance off", changed("layer", reconnaissance=False)
    yield "ghost notes off", changed("recall", ghost_tokens=0)
    for eviction, name in (("awe", "AWE"), ("density", "score without lists"), ("oldest", "oldest first")):
        if eviction != policy.select.eviction:
            yield name, changed("select", eviction=eviction)


@dataclass
class Subject:
    """One method at one budget, and its totals so far."""

    name: str
    budget: int
    method: Method
    totals: Counter[str]

    def summary(self) -> dict[str, Any]:
        totals = self.totals

        def percent(part: str, whole: str) -> float:
            return round(100 * totals[part] / totals[whole], 2) if totals[whole] else 0.0

        return {
            "method": self.name,
            "budget": self.budget,
            **{key: totals[key] for key in ("requests", "refused", "over_budget", "tokens", "cost")},
            "tokens_percent": percent("tokens", "plain_tokens"),
            "cost_percent": percent("cost", "plain_cost"),
            "cache_breaks_percent": percent("breaks", "requests"),
            "starved_turns_percent": percent("starved", "requests"),
            "names_kept_percent": round(100 - percent("names_missed", "names"), 2),
            "lines_kept_percent": round(100 - percent("lines_missed", "lines"), 2),
        }


def request_count(recording: Request) -> int:
    return len(_ends(recording))


def _ends(recording: Request) -> list[int]:
    """Before each reply, and at the end if the recording is itself a request."""
    messages = recording.history
    ends = [i for i, message in enumerate(messages) if i and message.role is Role.ASSISTANT]
    return ends + [len(messages)] * any(last.role is not Role.ASSISTANT for last in messages[-1:])


def replay(recording: Request, subjects: Sequence[Subject], dialects: Dialects) -> Iterator[None]:
    """Adds to each subject's totals, and yields after each request."""
    needs, dialect = needs_by_reply([*recording.head, *recording.history]), dialects[recording.dialect]
    places = [*recording.places, len(recording.pieces)]
    previous = [Prompt(0, ())] * (len(subjects) + 1)
    for end in _ends(recording):
        pieces = recording.pieces[: places[end]]
        request = dialect.parse(dialect.rebuilt(recording, pieces).source)
        plain = no_proxy(request)
        plain_cost, previous[-1] = _cost(previous[-1], plain, request)[0], plain
        for index, subject in enumerate(subjects):
            try:
                prompt = subject.method(request)
            except Refusal:
                subject.totals["refused"] += 1
                continue
            (cost, broke), previous[index] = _cost(previous[index], prompt, request), prompt
            subject.totals.update(
                requests=1, over_budget=int(prompt.tokens > subject.budget), breaks=int(broke)
            )
            subject.totals.update(
                tokens=prompt.tokens, cost=cost, plain_tokens=plain.tokens, plain_cost=plain_cost
            )
            if (need := needs.get(len(recording.head) + end)) and (need.names or need.lines):
                seen = "\n".join(map(_readable, prompt.messages))
                names, lines = (sum(text not in seen for text in texts) for texts in (need.names, need.lines))
                subject.totals.update(
                    names=len(need.names), lines=len(need.lines), starved=int(names + lines > 0)
                )
                subject.totals.update(names_missed=names, lines_missed=lines)
        yield


def _cost(before: Prompt, now: Prompt, request: Request) -> tuple[int, bool]:
    """A prompt that extends the last reads it from the cache; any other, only its system text and tools."""
    extends = [m.key for m in now.messages[: len(before.messages)]] == [m.key for m in before.messages]
    cached = before.tokens if extends else request.fixed_tokens
    return round(CACHE_READ * cached + CACHE_WRITE * (now.tokens - cached)), not extends


def longest(requests: Sequence[Request]) -> list[Request]:
    """Drops each request that another extends, so that a log of one conversation is replayed once."""
    kept, covered = [], set[bytes]()
    for request in sorted(requests, key=lambda request: -len(request.history)):
        chain = Chain(request.history, b"")
        hashes = [chain.hash_at(index) for index in range(len(chain.points))]
        if hashes[-1] not in covered:
            kept.append(request)
            covered.update(hashes)
    return kept


def _readable(message: Message) -> str:
    return message.memo("readable", lambda: message.readable)
