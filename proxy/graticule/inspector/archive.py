"""Message text: one original, and the short forms of a text."""

from __future__ import annotations

import re

from graticule.core.conversation import HANDLE_LENGTH
from graticule.inspector.problems import Problem
from graticule.store.records import Archived
from graticule.store.store import Store

HANDLE = re.compile(f"[0-9a-f]{{{HANDLE_LENGTH}}}")
_GLIMPSE = 200
_LEAD = 50


def glimpse(text: str) -> str:
    line = " ".join(text[: 4 * _GLIMPSE].split())
    return line if len(line) <= _GLIMPSE else f"{line[:_GLIMPSE]}…"


def excerpt(text: str, start: int, stop: int) -> tuple[str, str, str]:
    """What stands before a match, the match, and what follows it."""
    lead, rest = text[max(0, start - _LEAD) : start], text[stop : stop + _GLIMPSE]
    lead, rest = ("…" if start > _LEAD else "") + lead, rest + ("…" if stop + _GLIMPSE < len(text) else "")
    return re.sub(r"\s+", " ", lead), text[start:stop], re.sub(r"\s+", " ", rest)


def original(store: Store, handle: str) -> Archived:
    if not HANDLE.fullmatch(handle):
        raise Problem(400, "bad_parameter", f"A handle is {HANDLE_LENGTH} hex digits.")
    if not (found := store.recall(handle)):
        message = f"The archive has no text for {handle}. It has expired, or the log is set to keep no text."
        raise Problem(404, "not_found", message)
    return found[0]
