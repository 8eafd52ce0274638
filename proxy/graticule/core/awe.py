"""Attention-weighted eviction: the Adaptive Replacement Cache, sized in tokens.

ARC decides which list must shrink; the information density score decides which of its entries
goes. With equal sizes and equal scores this is the ARC of Megiddo and Modha.
"""

from __future__ import annotations

import heapq
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from enum import Enum, auto
from math import log, pow
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from graticule.core.policy import AweSettings

K = TypeVar("K", bound=Hashable)
Floats = NDArray[np.float64]
_Each = Floats | float


def decay(awe: AweSettings, idle_turns: float) -> float:
    """With growing cycles, what was just used fades fast and what has lasted fades slowly."""
    cycles = idle_turns / awe.cycle_turns
    if awe.cycle_growth > 1:
        cycles = log(1 + cycles * (awe.cycle_growth - 1), awe.cycle_growth)
    return max(awe.decay_floor, pow(awe.decay, cycles))


def attention(awe: AweSettings, weight: _Each, relevance: _Each, idle_turns: _Each, uses: _Each) -> Floats:
    """An estimate for each entry, since a proxy cannot see the model's real attention.

    NumPy only adds, multiplies, divides and takes roots here, which every machine rounds alike. Its powers
    and logarithms depend on the processor, so those are taken one by one.
    """
    distinct, places = np.unique(idle_turns, return_inverse=True)
    decayed = np.array([decay(awe, turns) for turns in distinct.tolist()])[places]
    return np.asarray(weight * relevance * decayed * (1 + awe.use_bonus * np.minimum(uses, awe.max_uses)))


def density(awe: AweSettings, attention: Floats, noise: _Each) -> Floats:
    """The information density score."""
    return 100 * attention / (noise + awe.epsilon)


def best_first(scores: Floats) -> list[int]:
    """Equal scores keep their order, so that no machine's way of sorting shows."""
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    return order


class AccessResult(Enum):
    MISS = auto()
    HIT = auto()
    GHOST_HIT = auto()


class Queue(Generic[K]):
    """Keys and their sizes, oldest first."""

    def __init__(self) -> None:
        self.sizes: OrderedDict[K, int] = OrderedDict()
        self.tokens = 0

    def __contains__(self, key: K) -> bool:
        return key in self.sizes

    def __iter__(self) -> Iterator[K]:
        return iter(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def add(self, key: K, size: int) -> None:
        self.sizes[key] = size
        self.tokens += size

    def remove(self, key: K) -> int:
        size = self.sizes.pop(key, 0)
        self.tokens -= size
        return size

    def pop(self) -> tuple[K, int]:
        key = next(iter(self.sizes))
        return key, self.remove(key)


class ScoredQueue(Queue[K]):
    """A queue that gives up its lowest score first, and the oldest among equals."""

    def __init__(self, score: Callable[[K], float]) -> None:
        super().__init__()
        self._score = score
        self._heap: list[tuple[float, int, K]] = []
        self._stamps: dict[K, int] = {}
        self._clock = 0

    def add(self, key: K, size: int) -> None:
        super().add(key, size)
        self._clock += 1
        self._stamps[key] = self._clock
        heapq.heappush(self._heap, (self._score(key), self._clock, key))

    def pop(self) -> tuple[K, int]:
        while True:
            _, stamp, key = heapq.heappop(self._heap)
            if key in self.sizes and self._stamps[key] == stamp:
                return key, self.remove(key)


Lists = tuple[tuple[tuple[K, int], ...], ...]


class AWE(Generic[K]):
    """T1 holds entries seen once, T2 those used again, and B1 and B2 the keys of their victims.

    Scores are fixed for the life of an instance. To rescore or resize, build a new one from
    `lists()`.
    """

    def __init__(
        self,
        capacity: int,
        score: Callable[[K], float] = lambda _: 0.0,
        *,
        p: float = 0.0,
        lists: Lists[K] = (),
    ) -> None:
        self.capacity = capacity
        self.p = min(p, capacity)
        self.t1: Queue[K] = ScoredQueue(score)
        self.t2: Queue[K] = ScoredQueue(score)
        self.b1: Queue[K] = Queue()
        self.b2: Queue[K] = Queue()
        self._queues = self.t1, self.t2, self.b1, self.b2
        for queue, entries in zip(self._queues, lists, strict=False):
            for key, size in entries:
                queue.add(key, size)
        self._make_room(0, favour_t2=False)

    @property
    def tokens(self) -> int:
        return self.t1.tokens + self.t2.tokens

    def __contains__(self, key: K) -> bool:
        return key in self.t1.sizes or key in self.t2.sizes

    def lists(self) -> Lists[K]:
        return tuple(tuple(queue.sizes.items()) for queue in self._queues)

    def access(self, key: K, size: int) -> AccessResult:
        """Admit or refresh an entry. One larger than the capacity is cut to fit."""
        size = max(1, min(size, self.capacity))
        if self.capacity <= 0:
            return AccessResult.MISS
        outcome, from_b2 = AccessResult.GHOST_HIT, key in self.b2
        if key in self:
            outcome = AccessResult.HIT
        elif key in self.b1:
            self.p = min(self.capacity, self.p + size * max(1, self.b2.tokens / self.b1.tokens))
        elif from_b2:
            self.p = max(0, self.p - size * max(1, self.b1.tokens / self.b2.tokens))
        else:
            outcome = AccessResult.MISS
            self._forget(size)
        self.discard(key)
        self._make_room(size, favour_t2=from_b2)
        (self.t1 if outcome is AccessResult.MISS else self.t2).add(key, size)
        return outcome

    def discard(self, key: K) -> None:
        for queue in self._queues:
            if key in queue.sizes:
                queue.remove(key)

    def _forget(self, size: int) -> None:
        while self.t1.tokens + self.b1.tokens + size > self.capacity:
            (self.b1 or self.t1).pop()
        while self.b2 and self.tokens + self.b1.tokens + self.b2.tokens + size > 2 * self.capacity:
            self.b2.pop()

    def _make_room(self, size: int, *, favour_t2: bool) -> None:
        while self.tokens + size > self.capacity:
            over_target = self.t1.tokens > self.p or (favour_t2 and self.t1.tokens == self.p)
            if self.t1 and (over_target or not self.t2):
                self.b1.add(*self.t1.pop())
            else:
                self.b2.add(*self.t2.pop())
