"""The caches, and the limit of each in bytes. What an entry weighs is estimated where it is put.

A miss costs time and never changes a result.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Memo = dict[Hashable, object]

_MB = 1_000_000
PARSED_BYTES = 40 * _MB
"""Decoded messages, for each dialect. Edited and single ones get a quarter as much again, each."""
COUNT_BYTES = 12 * _MB
"""Token counts of long texts, for each dialect. They cost most to redo, and take least room."""
ANALYSIS_BYTES = 60 * _MB
CHECKPOINT_BYTES = 100 * _MB
MILESTONE_BYTES = 40 * _MB
"""Older checkpoints, for forks and rewinds."""
RESTORED_BYTES = 8 * _MB
"""Checkpoints of logged requests, for the inspector and the commands. Their milestones get as much again."""
ROW_BYTES = 40 * _MB
STORED_ROW_BYTES = 8 * _MB
CREDENTIAL_BYTES = 8 * _MB
"""The credentials found in messages and fields, so that each is searched once. Their index gets as much again."""
CHAIN_BYTES = 60 * _MB
"""The histories behind recent response ids. The store has them too, if it keeps text."""
JOURNAL_BYTES = 20 * _MB
"""Entries that the store has not taken yet, or all of them where there is no store."""
SCOPE_BYTES = 50 * _MB
TALLY_BYTES = 10 * _MB
"""Each conversation's running totals, for the metrics."""
POLICY_BYTES = 2 * _MB
SMALL_BYTES = _MB // 5
"""For each table of a few figures by model, upstream or list of tools."""

SMALL_ENTRY = 200
"""A short key and a number or two, with their slot."""
WORD_ENTRIES = 6 * _MB // SMALL_ENTRY
"""For each function of one word or short text that keeps its results."""


class LRU(Generic[K, V]):
    """cachetools would need a wrapper as long as this: it has no lock, and raises on an outsize value."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._weight = 0
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            found = self._items.get(key)
            if found is None:
                return None
            self._items.move_to_end(key)
            return found[0]

    def discard(self, key: K, value: V | None = None) -> None:
        """If a value is given, only while it has not been replaced."""
        with self._lock:
            if (found := self._items.get(key)) and (value is None or found[0] is value):
                self._weight -= self._items.pop(key)[1]

    def put(self, key: K, value: V, weight: int = SMALL_ENTRY) -> None:
        with self._lock:
            self._weight += weight - self._items.pop(key, (value, 0))[1]
            self._items[key] = value, weight
            while self._weight > self._capacity:
                self._weight -= self._items.popitem(last=False)[1][1]


class Memos:
    """Bounds the analyses that messages keep of themselves. The one begun longest ago is emptied first."""

    def __init__(self, size: int) -> None:
        self._spare = size
        self._filled: deque[tuple[Memo, int]] = deque()
        self._lock = Lock()

    def begun(self, memo: Memo, size: int) -> None:
        with self._lock:
            self._filled.append((memo, size))
            self._spare -= size
            while self._spare < 0 and len(self._filled) > _ALWAYS_KEPT:
                oldest, freed = self._filled.popleft()
                oldest.clear()
                self._spare += freed


_ALWAYS_KEPT = 200
"""Or a collection among huge messages would read each of them over and over."""
MEMOS = Memos(ANALYSIS_BYTES)
