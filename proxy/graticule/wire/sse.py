"""Server-sent events, read from bytes however they are split."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_EVENT_BYTES = 32 << 20
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_DATA = re.compile(rb"(?:^|(?<=[\r\n]))(?:\xef\xbb\xbf)?data: ?([^\r\n]*)")


class ServerEvent(NamedTuple):
    raw: bytes
    data: bytes

    @property
    def payload(self) -> bytes:
        """Google ends a stream that fails with a bare JSON object."""
        return self.raw if self.raw.lstrip().startswith(b"{") else self.data

    @property
    def is_damaged(self) -> bool:
        """For one whose data is no JSON object: whether it set out to be one."""
        unended = (
            self.raw.lstrip().startswith((b"event", b"da")) and not self.data and self.raw[-1:] not in b"\r\n"
        )
        return unended or (self.data.lstrip().startswith(b"{") and self.data.strip() != b"{}")


def event(data: Any, name: str | None = None) -> bytes:
    heading = f"event: {name}\n" if name and name.isprintable() else ""
    return f"{heading}data: {json.dumps(data)}\n\n".encode()


def events_in(whole: bytes) -> Iterator[ServerEvent]:
    """Their `raw` bytes add up to what was given."""
    start = 0
    for end in (*(found.end() for found in _BLANK_LINE.finditer(whole)), len(whole)):
        if raw := whole[start:end]:
            yield ServerEvent(raw, b"\n".join(_DATA.findall(raw)))
        start = end


class Framer:
    """Cuts a stream after its last whole event. One that outgrows the limit is let through in parts."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        held = self._held
        if not held and chunk.endswith(b"\n\n"):
            return chunk
        start = max(0, len(held) - 2)
        held += chunk
        end = max((found.end() for found in _BLANK_LINE.finditer(held, start)), default=0)
        end = len(held) if len(held) - end > MAX_EVENT_BYTES else end
        whole = bytes(held[:end])
        del held[:end]
        return whole

    def rest(self) -> bytes:
        return bytes(self._held)
