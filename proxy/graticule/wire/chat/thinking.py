"""Claude's manual thinking behind a gateway that speaks Chat: a tool loop must open with a thinking block."""

from __future__ import annotations

from collections.abc import Sequence

from graticule.wire.messages.thinking import is_manual
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request

SIGNED = ("thinking_blocks", "reasoning_details")
"""Where LiteLLM and OpenRouter put a provider's signed thinking."""


def loop_must_open(request: Request) -> bool:
    """Gateways also turn an effort into manual thinking, for the models that have no other kind."""
    if is_manual(request):
        return True
    asks = request.options.get("reasoning_effort") or request.options.get("reasoning")
    return bool(asks) and any(message.signed_tokens for message in request.history)


def for_open_loop(request: Request, pieces: list[Piece]) -> tuple[list[Piece], Json]:
    """Where the loop has lost its opening block, thinking is off until the user speaks again."""
    if not is_manual(request) or not _opens_bare(pieces) or _opens_bare(request.pieces):
        return pieces, {}
    return [_unsigned(piece) for piece in pieces], {"thinking": {"type": "disabled"}}


def _unsigned(piece: Piece) -> Piece:
    value = piece.value()
    kept = {key: item for key, item in value.items() if key not in SIGNED}
    return piece if len(kept) == len(value) else Piece.of(kept)


def _opens_bare(pieces: Sequence[Piece]) -> bool:
    bare = False
    for piece in reversed(pieces):
        value = piece.value()
        if value["role"] == "user":
            break
        if value["role"] == "assistant":
            bare = not any(value.get(key) for key in SIGNED)
    return bare
