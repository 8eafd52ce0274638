"""A request whose history the provider holds, once that is filled in, and the way back to the wire."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct

from graticule.wire.dialect import Dialect
from graticule.wire.pieces import Piece
from graticule.wire.request import Request
from graticule.wire.responses.references import PREVIOUS


class Link(Struct, frozen=True):
    """What a response's id stands for. It holds no text."""

    request: str
    """The logged request whose history, followed by the response's output, the client means by it."""
    history: bytes
    """A hash of that history."""
    response: str
    """The provider's id, which after inner rounds is not the one that the client was told."""
    held: int
    held_hash: bytes
    """The number of items that the provider holds under it, and their hash."""


class Chained(NamedTuple):
    asked: Request
    """As the client sent it."""
    pieces: Sequence[Piece]
    link: Link | None
    references: Mapping[bytes, Piece]
    """By the key of each item that was filled in, the client's reference to it."""
    renewed: Mapping[bytes, Struct]
    """Entries to write again, so that they do not expire while they are in use."""
    is_masked: bool
    """Whether the history was read back from the store, and had a credential in it."""

    def outgoing(self, dialect: Dialect, view: Request) -> bytes:
        """While the view extends what the provider holds, only the rest is sent. Otherwise a new chain begins."""
        link, start, changes = self.link, 0, {}
        if link and self.is_extended_by(view.pieces.keys):
            start, changes = link.held, {PREVIOUS: link.response}
        pieces = [self.references.get(piece.key, piece) for piece in view.pieces[start:]]
        asked = self.asked
        is_same = (
            changes.get(PREVIOUS) == asked.options.get(PREVIOUS)
            and [piece.key for piece in pieces] == asked.pieces.keys
            and view.fields.get("tools") == asked.fields.get("tools")
        )
        return asked.body if is_same else dialect.rebuilt(view, pieces, changes).source

    def is_extended_by(self, keys: Sequence[bytes]) -> bool:
        return self.link is not None and hash_of(keys[: self.link.held]) == self.link.held_hash


def hash_of(keys: Sequence[bytes]) -> bytes:
    return sha256(b"".join(keys)).digest()[:16]
