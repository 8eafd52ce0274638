"""Message text: one original, a search, and the line that names a conversation."""

from __future__ import annotations

import re

from graticule.core.conversation import HANDLE_LENGTH, Role
from graticule.inspector.problems import Problem
from graticule.store.records import Archived, Record
from graticule.store.store import Store

_GLIMPSE = 200
_LEAD = 50


def glimpse(text: str) -> str:
    line = " ".join(text[: 4 * _GLIMPSE].split())
    return line if len(line) <= _GLIMPSE else f"{line[:_GLIMPSE]}…"


def original(store: Store, handle: str) -> Archived:
    if not re.fullmatch(f"[0-9a-f]{{{HANDLE_LENGTH}}}", handle):
        raise Problem(400, "bad_parameter", f"A handle is {HANDLE_LENGTH} hex digits.")
    if not (found := store.recall(handle)):
        message = f"The archive has no text for {handle}. It has expired, or the log is set to keep no text."
        raise Problem(404, "not_found", message)
    return found[0]


def search(store: Store, words: str, limit: int) -> list[dict[str, object]]:
    return [
        {
            "handle": message.handle,
            "role": message.role,
            "conversation": message.conversation,
            "time": message.time,
            "glimpse": _around(words, message.text),
        }
        for message in store.search(words, limit)
    ]


def title(store: Store, opening: Record) -> str:
    """The first thing that the user said, if it was kept."""
    handle = next((row.handle for row in store.rows(opening.id) if row.role == Role.USER), None)
    found = store.recall(handle) if handle else []
    return glimpse(found[0].text) if found else ""


def _around(words: str, text: str) -> str:
    matches = (re.search(re.escape(part), text, re.IGNORECASE) for part in (words, *words.split()))
    start = max(0, next((match.start() for match in matches if match), 0) - _LEAD)
    return "…" * bool(start) + glimpse(text[start:])
