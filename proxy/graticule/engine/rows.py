"""A view as the log's rows: one for each message, with its tier, fate and reason."""

from __future__ import annotations

from graticule.core.conversation import Message, Role
from graticule.core.draft import BY_ROLE
from graticule.core.view import Fate, View
from graticule.store.records import Row
from graticule.wire.request import Request


def rows_of(request: Request, view: View | None) -> list[Row]:
    """Without a view, nothing was classified or cut."""
    rows = [_plain(message, 0) for message in request.head]
    if view is None:
        turn = 0
        for message in request.history:
            turn += message.role is Role.ASSISTANT
            rows.append(_plain(message, turn))
        return rows
    entries = view.entries
    for message, (turn, _, _, label, fate, stage, why) in zip(request.history, view.items, strict=True):
        entry = entries.get(label.position)
        reason = f"{label.why}; {why}" if why else label.why
        if entry and entry.suffix:
            reason += "; carries added text"
        after = entry.tokens if entry else 0
        rows.append(
            Row(
                message.handle,
                message.role,
                turn,
                label.voice,
                label.tier,
                fate,
                stage,
                reason,
                message.tokens,
                after,
            )
        )
    return rows


def _plain(message: Message, turn: int) -> Row:
    voice, tier, why = BY_ROLE[message.role]
    return Row(
        message.handle, message.role, turn, voice, tier, Fate.KEPT, "", why, message.tokens, message.tokens
    )
