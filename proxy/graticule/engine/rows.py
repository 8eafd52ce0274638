"""A rewrite as the log has it: a record, and for each message a row with its tier, fate and reason."""

from __future__ import annotations

import secrets
import time
from hashlib import sha256

from graticule.core.conversation import Message, Role
from graticule.core.draft import BY_ROLE
from graticule.core.view import Fate, View
from graticule.settings.routes import Route
from graticule.store.records import Happening, Record, Row
from graticule.wire.request import Request


def bare_record(action: str, dialect: str) -> Record:
    return Record(id=secrets.token_hex(6), time=time.time(), action=action, dialect=dialect)


def conversation_of(request: Request, caller: str) -> bytes:
    """Requests that open alike count as one conversation."""
    history = request.history
    opening = next((i for i, message in enumerate(history) if i and message.role is Role.ASSISTANT), None)
    return sha256(caller.encode() + b"".join(message.key for message in history[:opening])).digest()


def new_record(action: str, request: Request, route: Route, caller: str) -> Record:
    record = bare_record(action, request.dialect)
    record.model, record.policy, record.shadow = printable(request.model), route.policy_name, route.shadow
    record.conversation = conversation_of(request, caller).hex()[:12]
    record.events = [Happening(0, "wire", "warning", notice) for notice in request.notices]
    return record


def printable(text: str, most: int = 500) -> str:
    """Fit for a record: short, and without the lone surrogates that JSON encoders refuse."""
    return text[:most].encode("utf-8", "replace").decode()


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
        if entry and (entry.suffix or entry.reminder):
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
