"""The ways of fitting a history that the diagnostic compares. Each maps a request to the one that is sent."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from graticule import tokens
from graticule.core.policy import Policy
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.evaluate import replay
from graticule.evaluate.diagnostic.model import Model
from graticule.evaluate.diagnostic.transcript import Transcript, text_of
from graticule.settings.routes import Route
from graticule.store.records import JournalEntry
from graticule.wire.chat import Chat
from graticule.wire.request import Json, Request

_CHAT = Chat(tokens.count)
_OPENING = 2
"""The system message and the task."""
_SUMMARISE = (
    "Summarise our conversation so far. Keep every fact, name, number and rule that may matter later."
)


class Sent(NamedTuple):
    body: Json
    collections: int = 0

    @property
    def tokens(self) -> int:
        return _parsed(self.body).tokens

    @property
    def fingerprint(self) -> int:
        return hash(json.dumps(self.body))


Arm = Callable[[Json], Sent]


def no_proxy(body: Json) -> Sent:
    return Sent(body)


def sliding_window(budget: int) -> Arm:
    def arm(body: Json) -> Sent:
        messages = body["messages"]
        dropped = len(messages) - len(replay.sliding_window(budget)(_parsed(body)).messages)
        return Sent({**body, "messages": messages[:_OPENING] + messages[_OPENING + dropped :]})

    return arm


def through(policy: Policy, budget: int) -> Arm:
    """The server's own path. One rewrite replays the fold, and so every collection before it."""
    rewriter, route = Rewriter(), Route("", policy, budget)

    def arm(body: Json) -> Sent:
        rewrite = rewriter(Job(_parsed(body), route, dry=True))
        entries = (entry for entry in rewrite.transaction.journal.values() if isinstance(entry, JournalEntry))
        sent = {**body, "messages": json.loads(rewrite.body)["messages"]}
        return Sent(sent, max((entry.collections for entry in entries), default=0))

    return arm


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
        answer = model({**body, "messages": messages[:newest] + request}, stand_in="fact " * (budget // 10))
        opening = text_of(task).partition("\n\n")[0]
        merged = {"role": "user", "content": f"{opening}\n\nSummary so far:\n{text_of(answer.message)}"}
        return {**body, "messages": [system, merged, *messages[newest:]]}

    return _destructive(budget, compact)


def _destructive(budget: int, compact: Callable[[Json], Json]) -> Arm:
    def arm(body: Json) -> Sent:
        sent = Sent({**body, "messages": []})
        for addition in _additions(body["messages"]):
            sent = Sent({**body, "messages": sent.body["messages"] + addition}, sent.collections)
            if sent.tokens > budget:
                sent = Sent(compact(sent.body), sent.collections + 1)
        return sent

    return arm


def _additions(messages: list[Json]) -> Iterator[list[Json]]:
    """What is new at each point where the agent made a request."""
    starts = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    for start, end in zip([0, *starts], [*starts, len(messages)], strict=True):
        yield messages[start:end]


def _parsed(body: Json) -> Request:
    return _CHAT.parse(json.dumps({"model": "diagnostic", **body}).encode())
