"""How a Responses request points at what the provider holds: an earlier response, or single items of one."""

from __future__ import annotations

from graticule.wire.pieces import Piece
from graticule.wire.request import Json

PREVIOUS, REFERENCE = "previous_response_id", "item_reference"
_LONGEST = 400
"""Bytes. A longer item is no reference, and is not decoded to find that out."""


def kind_of(item: Json) -> object:
    return item.get("type") or (REFERENCE if "id" in item and "role" not in item else "message")


def referred_to(piece: Piece) -> str | None:
    if len(piece.data) > _LONGEST or b'"id"' not in piece.data:
        return None
    item = piece.value()
    return str(item.get("id")) if kind_of(item) == REFERENCE else None


def is_stored(options: Json, reply: Json) -> bool:
    """Whether a later request may point at this reply. Some servers leave the output out of a stream's end."""
    is_whole = reply.get("status") in ("completed", "incomplete") and bool(reply.get("output"))
    is_kept = options.get("store") is not False and reply.get("store") is not False
    return is_whole and is_kept and isinstance(reply.get("id"), str)
