"""Bounds the analyses that are kept of messages, which take several times the memory of their text."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from threading import Lock

Memo = dict[Hashable, object]


class Memos:
    """The memo that was begun longest ago is emptied first. It costs only the time to fill it again."""

    def __init__(self, characters: int) -> None:
        self._spare = characters
        self._filled: deque[tuple[Memo, int]] = deque()
        self._lock = Lock()

    def begun(self, memo: Memo, characters: int) -> None:
        with self._lock:
            self._filled.append((memo, characters))
            self._spare -= characters
            while self._spare < 0 and len(self._filled) > _ALWAYS_KEPT:
                oldest, freed = self._filled.popleft()
                oldest.clear()
                self._spare += freed


_ALWAYS_KEPT = 200
"""Or a collection among huge messages would read each of them over and over."""
MEMOS = Memos(6_000_000)
