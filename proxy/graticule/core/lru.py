"""A cache bounded by the weight of what it holds."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class LRU(Generic[K, V]):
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

    def put(self, key: K, value: V, weight: int = 1) -> None:
        with self._lock:
            self._weight += weight - self._items.pop(key, (value, 0))[1]
            self._items[key] = value, weight
            while self._weight > self._capacity:
                self._weight -= self._items.popitem(last=False)[1][1]
