"""What every dialect provides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from graticule.core.conversation import Message
from graticule.core.view import Entry
from graticule.wire.document import Refusal


class Piece(NamedTuple):
    """One element of a request's array of messages, as its bytes."""

    key: bytes
    data: bytes


class Usage(NamedTuple):
    prompt: int
    completion: int
    cached: int


@dataclass(frozen=True)
class Request:
    body: bytes
    model: str
    stream: bool
    max_output: int | None
    head: Sequence[Message]
    """The system messages that open the request. They stand outside the fold."""
    history: Sequence[Message]
    fixed_tokens: int
    """The head, the tools and the framing of the reply."""
    pieces: Sequence[Piece]
    render: Callable[[Sequence[Entry]], tuple[bytes, list[Piece]]]
    notices: tuple[str, ...] = ()

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + sum(message.tokens for message in self.history)


class Dialect(Protocol):
    name: str

    def parse(self, body: bytes) -> Request: ...

    def error(self, problem: Refusal) -> dict[str, Any]: ...

    def usage(self, reply: Any) -> Usage | None:
        """From a whole reply or from one event of a stream."""
