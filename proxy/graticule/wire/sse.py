"""Server-sent events, read from bytes however they are split."""

from __future__ import annotations

import json
import re
from typing import Any

_LINE_END = re.compile(rb"\r\n|\n|\r")
_LONGEST_EVENT = 1 << 20


def event(data: Any) -> bytes:
    return b"data: " + json.dumps(data).encode() + b"\n\n"


class EventReader:
    """Yields each event's data. An event over a megabyte is skipped, so memory stays bounded."""

    def __init__(self) -> None:
        self._partial = b""
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        fresh = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = _LINE_END.split(fresh)
        if lines:
            lines[0], self._partial = self._partial + lines[0], b""
        if len(self._partial) <= _LONGEST_EVENT:
            self._partial += rest
        events = []
        for line in lines:
            if not line:
                if self._data and self._size <= _LONGEST_EVENT:
                    events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
            elif line.startswith(b"data:") and self._size <= _LONGEST_EVENT:
                self._size += len(line)
                self._data.append(line[5:].removeprefix(b" "))
        return events
