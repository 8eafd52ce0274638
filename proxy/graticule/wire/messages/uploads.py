"""Files for the provider's container. Each is there only while the request names it, so none ever leaves."""

from __future__ import annotations

from collections.abc import Sequence

from graticule.core.view import Entry
from graticule.wire.content import parts_of, unmarked
from graticule.wire.messages.blocks import UPLOAD
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request

_SIGN = f'"{UPLOAD}"'.encode()


def uploads_in(pieces: Sequence[Piece]) -> list[Json]:
    turns = (piece.value() for piece in pieces if _SIGN in piece.data)
    blocks = (block for turn in turns if turn["role"] == "user" for block in parts_of(turn.get("content")))
    return [unmarked(block) for block in blocks if block.get("type") == UPLOAD]


def with_uploads_moved(request: Request, entries: Sequence[Entry], pieces: list[Piece]) -> list[Piece]:
    """Those of the turns that have left go to the one that holds the digest."""
    start = request.places[0]
    shown = {request.places[entry.position] for entry in entries if entry.position >= 0}
    gone = [request.pieces[place] for place in range(start, len(request.pieces)) if place not in shown]
    if not (lost := uploads_in(gone)):
        return pieces
    host = next(index for index in range(start, len(pieces)) if b"[graticule:" in pieces[index].data)
    turn = pieces[host].value()
    *blocks, digest = parts_of(turn["content"])
    return [*pieces[:host], Piece.of({**turn, "content": [*blocks, *lost, digest]}), *pieces[host + 1 :]]
