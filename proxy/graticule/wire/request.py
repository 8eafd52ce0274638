"""A parsed request: the core's messages, and the bytes that each came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import Raw

from graticule.core.conversation import Message
from graticule.wire.pieces import Piece, Pieces

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    dialect: str
    body: bytes
    fields: dict[str, Raw]
    """In the client's order and spelling. The array itself is to be had from `pieces` alone."""
    options: Json
    """The fields that are not part of the prompt, decoded."""
    pieces: Pieces
    head: Sequence[Message]
    """The system text that opens the request. It stands outside the fold."""
    history: Sequence[Message]
    places: Sequence[int]
    """The piece at which each message of the history begins. One may span several, or share one."""
    fixed_tokens: int
    """The head, the tools and the framing of the reply."""
    marked: Sequence[int] = ()
    """The pieces of the history that may hold a cache breakpoint."""
    max_output: int | None = None
    implied: Json = field(default_factory=dict)
    """Those of the options that came with the URL."""
    on_server: str = ""
    """If the provider holds some of the history, so that this is not all of it: the parameter that says so."""
    unreadable: str = ""
    """The parameter, if any, under which no single reply comes back on this very connection."""
    takes_tools: bool = True
    """Whether a tool may be added to those that it has."""
    has_uploads: bool = False
    resumes: bool = False
    """Whether it must repeat a paused request, followed at most by what the model had said by then."""
    compacts: bool = False
    """Whether it asks the provider to compact the conversation."""
    loop_must_open: bool = False
    """Whether the provider wants the thinking with which the current tool loop began."""
    has_sources: bool = False
    """Whether any message holds something that a reply may cite."""
    notices: tuple[str, ...] = ()

    @property
    def model(self) -> str:
        return str(self.options.get("model") or "")

    @property
    def stream(self) -> bool:
        return bool(self.options.get("stream"))

    @cached_property
    def tokens(self) -> int:
        return self.fixed_tokens + sum([message.tokens for message in self.history])

    @property
    def has_one_reply(self) -> bool:
        return not self.unreadable

    def span(self, position: int) -> Sequence[Piece]:
        """The pieces that hold one message of the history."""
        start = self.places[position]
        end = self.places[position + 1] if position + 1 < len(self.places) else len(self.pieces)
        return self.pieces[start : max(end, start + 1)]
