"""Thought signatures. From Gemini 3 on, each step since the user's last words must have one on its first call."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graticule.core.conversation import Role
from graticule.core.view import Entry
from graticule.wire.gemini.parts import CALL, SIGNATURE, get, parts_in, spelling
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request

PLACEHOLDER = "skip_thought_signature_validator"
_UNCHECKED = re.compile(r"gemini-[12]\b")


def signed(parts: list[Json], signature: str) -> list[Json]:
    """With this on the first call, unless that has a signature."""
    first = next((part for part in parts if get(part, CALL)), None)
    if first is None or get(first, SIGNATURE):
        return parts
    return [{**part, spelling(part, SIGNATURE): signature} if part is first else part for part in parts]


def for_joined_turns(request: Request, entries: Sequence[Entry], pieces: list[Piece]) -> list[Piece]:
    """Where the words that ended a turn have left, its steps count as part of the next, and may be unsigned."""
    if len(entries) >= len(request.history) or _UNCHECKED.search(request.model):
        return pieces
    history, shown = request.history, {entry.position for entry in entries}
    exposed: set[bytes] = set()
    is_joined = False
    for position in reversed(range(len(history))):
        if history[position].role is Role.USER:
            is_joined = position not in shown
        elif is_joined and position in shown and history[position].calls:
            calling = (
                p for p in request.span(position) if any(get(part, CALL) for part in parts_in(p.value()))
            )
            exposed.add(next(calling).key)
    return [_with_placeholder(piece) if piece.key in exposed else piece for piece in pieces]


def _with_placeholder(piece: Piece) -> Piece:
    value = piece.value()
    parts = signed(own := parts_in(value), PLACEHOLDER)
    return piece if parts is own else Piece.of({**value, "parts": parts})
