"""The ways of fitting a history that the diagnostic compares. Each maps a request to the one that is sent."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from graticule import tokens
from graticule.core.policy import Policy
from graticule.engine.job import Job, Rewrite
from graticule.engine.memory.calls import call_for
from graticule.engine.memory.commission import Commission, Unusable
from graticule.engine.rewriter import Rewriter
from graticule.evaluate import methods
from graticule.evaluate.diagnostic.model import Model
from graticule.evaluate.diagnostic.transcript import Transcript, text_of
from graticule.settings.routes import Route
from graticule.stages.optional.brief import SHARE
from graticule.store.records import JournalEntry
from graticule.wire.chat import Chat
from graticule.wire.request import Json, Request

_CHAT = Chat(tokens.count)
_OPENING = 2
"""The system message and the task."""
_SUMMARISE = (
    "Summarise our conversation so far. Keep every fact, name, number and rule that may matter later."
)


class Forwarded(NamedTuple):
    body: Json
    collections: int = 0
    briefs: int | None = None
    """How many of those had a new brief."""

    @property
    def tokens(self) -> int:
        return _parsed(self.body).tokens

    @property
    def fingerprint(self) -> int:
        return hash(json.dumps(self.body))


Arm = Callable[[Json], Forwarded]


def no_proxy(body: Json) -> Forwarded:
    return Forwarded(body)


def sliding_window(budget: int) -> Arm:
    def arm(body: Json) -> Forwarded:
        messages = body["messages"]
        kept = methods.sliding_window(_parsed(body), Route("", Policy(), budget)).messages
        dropped = len(messages) - len(kept)
        return Forwarded({**body, "messages": messages[:_OPENING] + messages[_OPENING + dropped :]})

    return arm


def through(policy: Policy, budget: int) -> Arm:
    """The server's own path. One rewrite replays the fold, and so every collection before it."""
    rewriter, route = Rewriter(), Route("", policy, budget)

    def arm(body: Json) -> Forwarded:
        rewrite = rewriter(Job(_parsed(body), route, dry=True))
        entries = (entry for entry in rewrite.transaction.journal.values() if isinstance(entry, JournalEntry))
        sent = {**body, "messages": json.loads(rewrite.body)["messages"]}
        return Forwarded(sent, max((entry.collections for entry in entries), default=0))

    return arm


def briefed(policy: Policy, budget: int, model: Model) -> Arm:
    """Request by request, as the server goes. Each brief is ready before the next one."""
    brief, recall = replace(policy.brief, enabled=True), replace(policy.recall, tool=False)
    route = Route("", replace(policy, brief=brief, recall=recall), budget)

    def arm(body: Json) -> Forwarded:
        rewriter, messages, collections, briefs = Rewriter(), list[Json](), 0, 0
        for addition in _additions(body["messages"]):
            messages += addition
            rewrite = rewriter(Job(_parsed({**body, "messages": messages}), route, sees_reply=True))
            if rewrite.record.action == "collected":
                collections += 1
                briefs += any(event.kind == "brief" for event in rewrite.record.events)
            if rewrite.commission and len(messages) < len(body["messages"]):
                _write_brief(rewriter, rewrite, rewrite.commission, body, model)
        return Forwarded({**body, "messages": json.loads(rewrite.body)["messages"]}, collections, briefs)

    return arm


def _write_brief(
    rewriter: Rewriter, rewrite: Rewrite, commission: Commission, body: Json, model: Model
) -> None:
    messages = json.loads(call_for(rewrite, commission, rewriter.dialects).body)["messages"]
    asked = {**body, "messages": messages, "max_tokens": commission.size}
    answer = model(asked, stand_in="fact " * (commission.size // 2))
    choice = {"message": answer.message, "finish_reason": "length" if answer.cut_short else "stop"}
    with suppress(Unusable):
        rewriter.journal.remember(commission.accepted(_CHAT.replies, {"choices": [choice]}))


def overwriting(policy: Policy, budget: int) -> Arm:
    """The same operators with no originals: each digest replaces what it stands for, and is digested in turn."""
    collect = through(policy, budget)

    def compact(body: Json) -> Json:
        system, opening, *recent = collect(body).body["messages"]
        task = body["messages"][1]
        # Left in the opening message, which is pinned, digests would pile up and handicap this arm.
        notes = Transcript("native" if "tools" in body else "text", [system, task])
        notes.runs("notes", text_of(opening).removeprefix(text_of(task)).strip())
        return {**body, "messages": notes.messages + recent}

    return _destructive(budget, compact)


def summarising(model: Model, budget: int) -> Arm:
    """What most agents do: the model's summary replaces all but the newest exchange, and is summarised in turn."""

    def compact(body: Json) -> Json:
        messages = body["messages"]
        system, task = messages[:_OPENING]
        newest = max(i for i, message in enumerate(messages) if message["role"] == "assistant")
        request = [
            {"role": "assistant", "content": "I will pause here."},
            {"role": "user", "content": _SUMMARISE},
        ]
        asked = {**body, "messages": messages[:newest] + request, "max_tokens": int(SHARE * budget)}
        answer = model(asked, stand_in="fact " * (budget // 10))
        opening = text_of(task).partition("\n\n")[0]
        merged = {"role": "user", "content": f"{opening}\n\nSummary so far:\n{text_of(answer.message)}"}
        return {**body, "messages": [system, merged, *messages[newest:]]}

    return _destructive(budget, compact)


def _destructive(budget: int, compact: Callable[[Json], Json]) -> Arm:
    def arm(body: Json) -> Forwarded:
        sent = Forwarded({**body, "messages": []})
        for addition in _additions(body["messages"]):
            sent = Forwarded({**body, "messages": sent.body["messages"] + addition}, sent.collections)
            if sent.tokens > budget:
                sent = Forwarded(compact(sent.body), sent.collections + 1)
        return sent

    return arm


def _additions(messages: list[Json]) -> Iterator[list[Json]]:
    """What is new at each point where the agent made a request."""
    starts = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    for start, end in zip([0, *starts], [*starts, len(messages)], strict=True):
        yield messages[start:end]


def _parsed(body: Json) -> Request:
    return _CHAT.parse(json.dumps({"model": "diagnostic", **body}).encode())
