"""Cache breakpoints whose message has left."""

from __future__ import annotations

from collections.abc import Sequence

from graticule.core.view import Entry
from graticule.wire.content import cache_mark, parts_of
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request


def with_marks_moved(
    request: Request, entries: Sequence[Entry], pieces: list[Piece], text_type: str
) -> list[Piece]:
    """The digest takes such a breakpoint over, since it stands for that message until the next collection."""
    if len(entries) >= len(request.history):
        return pieces
    marked = [(place, mark) for place in request.marked if (mark := _mark_in(request.pieces[place]))]
    shown = {request.places[entry.position] for entry in entries if entry.position >= 0} if marked else set()
    if all(place in shown for place, _ in marked):
        return pieces
    for index in range(request.places[0], len(pieces)):
        if b"[graticule:" in pieces[index].data and (value := pieces[index].value()).get("role") == "user":
            *parts, last = parts_of(value["content"], text_type=text_type)
            # A longer lifetime may not follow a shorter, so the foremost mark is the one to copy.
            value["content"] = [*parts, {**marked[0][1], **last}]
            return [*pieces[:index], Piece.of(value), *pieces[index + 1 :]]
    return pieces


def with_mark_of(replaced: Piece, piece: Piece) -> Piece:
    """A piece that takes another's place takes its breakpoint too."""
    if not replaced.may_be_marked or not (mark := _mark_in(replaced)):
        return piece
    value = piece.value()
    parts = parts_of(value.get("content"))
    return Piece.of({**value, "content": [*parts[:-1], {**parts[-1], **mark}]}) if parts else piece


def _mark_in(piece: Piece) -> Json:
    value = piece.value()
    parts = value.get("content", value.get("output"))
    marks = (cache_mark(part) for part in parts if isinstance(part, dict)) if isinstance(parts, list) else ()
    return next(filter(None, marks), {})
