"""What every dialect provides for reading and writing replies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, NamedTuple

from graticule.core.conversation import Call
from graticule.wire.document import Refusal
from graticule.wire.request import Json
from graticule.wire.sse import ServerEvent, event

OVERFLOW = "context_length_exceeded"
GAP = "\n\n"
"""Between the texts of two rounds."""


class Usage(NamedTuple):
    prompt: int
    """All of it, cached or not."""
    completion: int
    cached: int
    cache_written: int = 0


class Turn(NamedTuple):
    """One whole reply."""

    text: str
    calls: tuple[Call, ...]
    items: list[Json]
    """As a later request's history would hold it."""
    paused: bool = False
    """The model has not finished, and the client is to ask again."""
    partial: bool = False
    """The text was cut off, and the next reply may hold the rest."""


class Stream(ABC):
    """Reads the streamed replies of one or more rounds, and writes a single stream for the client."""

    @abstractmethod
    def feed(self, data: Json) -> list[Json]:
        """The events that may go to the client at once. Calls are held back."""

    @abstractmethod
    def take(self, *, done: bool) -> Json | None:
        """End the round, and give its reply unless that was cut short. `done`: `[DONE]` was seen."""

    @abstractmethod
    def close(self, reply: Json) -> list[Json]:
        """What the client has not yet been sent of this reply, and the end of the stream."""


class Replies(ABC):
    opening_events: ClassVar[tuple[str, ...]] = ()
    """Those that say only that a reply has begun."""
    last_event: ClassVar[bytes]
    """Found in the event after which an SDK hangs up."""
    terminator: ClassVar[bytes] = b""
    keep_alive: ClassVar[bytes] = b": waiting\n\n"
    usage_key: ClassVar[str] = "usage"
    usage_sign: ClassVar[bytes] = b'_tokens"'
    """Found in each event that reports usage."""
    prompt_keys: ClassVar[tuple[str, ...]] = ("input_tokens", "total_tokens")
    """The counts of a usage object that the prompt is part of."""
    count_key: ClassVar[str] = "input_tokens"
    """In the reply to a request for a count."""

    def error(self, problem: Refusal) -> Json:
        kind = "invalid_request_error" if problem.status < 500 else "server_error"
        return {
            "error": {"message": problem.message, "type": kind, "param": problem.param, "code": problem.code}
        }

    def error_event(self, problem: Refusal, reply_id: str | None = None) -> bytes:
        return self.encode([self.error(problem)])

    def overflow(self, tokens: int, limit: int) -> Refusal:
        """In the provider's own words, which clients match in order to recover."""
        message = (
            f"This model's maximum context length is {limit} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages."
        )
        return Refusal(message, "messages", OVERFLOW)

    def ends(self, event: ServerEvent, data: Json) -> bool:
        """Whether SDKs hang up as soon as they have read this."""
        return self.last_event in (event.data, str(data.get("type")).encode(errors="replace"))

    def streams_error(self, problem: Refusal) -> bool:
        """Whether the provider would answer a streamed request with 200, and put this error in the stream."""
        return False

    def encode(self, events: Sequence[Json]) -> bytes:
        return b"".join([event(data, str(data.get("type") or "")) for data in events])

    def streamed(self, reply: Json, options: Json) -> bytes:
        return self.encode(self.stream(options).close(reply)) + self.terminator

    def usage_in(self, data: Json) -> Json | None:
        """The usage object of a whole reply, or of one event."""
        holders = (data, data.get("message"), data.get("response"))
        found = (holder.get(self.usage_key) for holder in holders if isinstance(holder, dict))
        return next((usage for usage in found if isinstance(usage, dict)), None)

    def inflate(self, usage: Json, tokens: int) -> None:
        """Report so many more prompt tokens."""
        for key in {*self.prompt_keys, self.count_key}:
            if type(usage.get(key)) is int:
                usage[key] += tokens

    @abstractmethod
    def usage(self, reported: Json) -> Usage | None: ...

    @abstractmethod
    def stream(self, options: Json) -> Stream:
        """For a request with these options."""

    @abstractmethod
    def turn(self, reply: Json) -> Turn: ...

    @abstractmethod
    def plain(self, name: str, model: str, text: str, usage: Usage) -> Json:
        """A reply of the proxy's own."""

    @abstractmethod
    def amended(
        self, reply: Json, *, without: Collection[Call] = (), adding: str = "", mute: bool = False
    ) -> Json:
        """The reply less some calls, and with more text. `mute` leaves out the model's own text."""

    @abstractmethod
    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        """The items of a history that answer these calls; none if one of them cannot be answered with text."""


def number(holder: Any, *path: str) -> int:
    """A count in a usage object, or 0 if it is absent or no count."""
    for key in path:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if type(holder) is int and 0 <= holder < 1 << 40 else 0


def summed(one: Any, other: Any) -> Any:
    """Two usage objects added up. Where a value is no count, the later one holds."""
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: summed(one.get(key), other.get(key)) for key in one | other}
    if type(one) in (int, float) and type(other) in (int, float):
        return one + other
    return one if other is None else other
