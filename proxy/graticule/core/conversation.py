"""Messages as the core sees them, whatever dialect they arrived in."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar, cast

from msgspec import Struct

from graticule.core.caches import MEMOS, Memo

T = TypeVar("T")
Count = Callable[[str], int]

MESSAGE_FRAMING = 4
CALL_FRAMING = 3
HANDLE_LENGTH = 10


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Voice(StrEnum):
    """Who really wrote a message. The role does not say: many agents send output as `user`."""

    SYSTEM = "system"
    HUMAN = "human"
    MODEL = "model"
    OUTPUT = "output"
    DOUBTFUL = "doubtful"


class Tier(StrEnum):
    EPHEMERAL = "gen-0"
    WORKING = "gen-1"
    TENURED = "gen-2"


class Call(Struct, frozen=True, cache_hash=True):
    id: str
    name: str
    arguments: str

    def fields(self) -> list[tuple[str, str]]:
        """The arguments as (key, unescaped value) pairs, flattened."""
        try:
            return list(_leaves("", json.loads(self.arguments)))
        except (ValueError, RecursionError):
            return [("", self.arguments)]


def _leaves(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(name, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(key, item)
    else:
        yield key, value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    key: bytes
    """A hash of what the message says, blind to how the client spelled it."""
    role: Role
    text: str
    tokens: int
    """Everything: framing, text, calls, reasoning and attachments."""
    text_tokens: int
    calls: tuple[Call, ...] = ()
    answers: str | None = None
    attachments: tuple[int, ...] = ()
    """The tokens of each image, file or other part that is not text."""
    documents: tuple[str, ...] = ()
    """The text in each of those, if any of them has some. It is not the sender's own words."""
    sources: tuple[tuple[int, str], ...] = ()
    """What a reply may cite by its place in the request: the attachment that holds each, and its kind."""
    last_part: int = 0
    """Where in the text the last of several parts begins."""
    signed_tokens: int = 0
    """Of reasoning that the provider has signed."""
    failed: bool = False
    """Whether the client flagged this result as an error."""
    sealed: bool = False
    """A result whose format has no place for other text. It stays whole or leaves whole."""
    joins: bool = False
    """An assistant message that continues the exchange before it, in which a call is still open."""
    late: int = 0
    """For a result that comes after the user has spoken again, how many messages back its call is."""
    passing: bool = False
    """A system message that holds for one turn only, and so may leave with its exchange."""
    sets: str = ""
    """For a system item that holds until the next of its kind, the name of that kind."""
    loads: tuple[str, ...] = ()
    """The deferred tools that it loads, which the model can call only while it is in the prompt."""
    _memo: Memo = field(default_factory=dict, repr=False)

    @property
    def handle(self) -> str:
        """The name under which markers and the archive know this message."""
        return self.key.hex()[:HANDLE_LENGTH]

    @property
    def topic(self) -> Hashable:
        """Of the system messages that share this, only the last needs to stay."""
        return self.sets or self.key

    @property
    def attachment_tokens(self) -> int:
        return sum(self.attachments)

    @property
    def full_text(self) -> str:
        """The text, followed by that of its documents."""
        return "\n\n".join(filter(None, (self.text, *self.documents))) if self.documents else self.text

    @property
    def readable(self) -> str:
        """The full text followed by each call, with its arguments unescaped."""
        lines = [text] if (text := self.full_text) else []
        for call in self.calls:
            lines.append(f"call {call.name}")
            for key, value in call.fields():
                gap = "\n" if "\n" in value else " "
                lines.append(f"{key}:{gap}{value}" if key else value)
        return "\n".join(lines)

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep an analysis, for a while."""
        try:
            return cast(T, self._memo[key])
        except KeyError:
            value = compute()
        if not self._memo:
            MEMOS.begun(self._memo, 2000 + 40 * min(self.tokens, 50_000))
        self._memo[key] = value
        return value
