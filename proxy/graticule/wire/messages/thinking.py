"""Manual thinking, under which a tool loop must open with a thinking block."""

from __future__ import annotations

from collections.abc import Sequence

from graticule.wire.content import parts_of
from graticule.wire.messages.blocks import THINKING
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request


def is_manual(request: Request) -> bool:
    thinking = request.options.get("thinking")
    return isinstance(thinking, dict) and thinking.get("type") == "enabled"


def for_open_loop(request: Request, pieces: list[Piece]) -> tuple[list[Piece], Json]:
    """Where the loop has lost its opening block, thinking is off until the user speaks again."""
    if not request.loop_must_open or not _opens_bare(pieces) or _opens_bare(request.pieces):
        return pieces, {}
    changes: Json = {"thinking": {"type": "disabled"}}
    management = request.options.get("context_management")
    if isinstance(management, dict) and isinstance(management.get("edits"), list):
        edits = [edit for edit in management["edits"] if "clear_thinking" not in str(edit)]
        changes["context_management"] = {**management, "edits": edits}
    return [bare for piece in pieces for bare in _without_thinking(piece)], changes


def _without_thinking(piece: Piece) -> list[Piece]:
    value = piece.value() if b'thinking"' in piece.data else {}
    blocks = parts_of(value.get("content"))
    kept = [block for block in blocks if block.get("type") not in THINKING]
    if len(kept) == len(blocks):
        return [piece]
    return [Piece.of({**value, "content": kept})] if kept else []


def _opens_bare(pieces: Sequence[Piece]) -> bool:
    """Whether a tool loop is open, and its first message does not begin with thinking."""
    bare = False
    for piece in reversed(pieces):
        value = piece.value()
        kinds = [block.get("type") for block in parts_of(value.get("content"))]
        if value["role"] == "assistant":
            bare = not kinds or kinds[0] not in THINKING
        elif value["role"] == "user" and "tool_result" not in kinds:
            break
    return bare
