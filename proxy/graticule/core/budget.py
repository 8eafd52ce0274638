"""From a budget, a window and the fixed part of a request to the room for its history."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graticule.core.conversation import Count
from graticule.core.policy import Budget

AUTO_BUDGET = 100_000
MIN_ROOM = 128
_STEPS = 64


class OverBudget(Exception):
    """What may never be cut does not fit."""


@dataclass(frozen=True, slots=True)
class Room:
    """Tokens for the history. Under `auto`, a human's document may stretch `size` to `ceiling`."""

    size: int
    ceiling: int

    def is_document(self, tokens: int) -> bool:
        return self.ceiling > self.size and tokens > self.size // 4

    def stretched(self, document_tokens: int) -> int:
        return min(self.ceiling, self.size + document_tokens)


@dataclass(frozen=True, slots=True)
class Bound:
    """Tokens for the whole prompt: `budget` as a rule, and never more than `ceiling`."""

    budget: int
    ceiling: int

    @classmethod
    def of(cls, budget: Budget, usable_window: int, fixed: int) -> Bound:
        if budget != "auto":
            return cls(min(budget, usable_window), min(budget, usable_window))
        base = min(AUTO_BUDGET, usable_window)
        # System text and tools stretch the budget once they would take more than half of it.
        return cls(min(usable_window, max(base, fixed + base // 2)), usable_window)

    def over(self, ratio: float) -> Bound:
        """In our tokens, for a model that counts `ratio` of its own for each."""
        return Bound(int(self.budget / ratio), int(self.ceiling / ratio))

    def room(self, fixed: int) -> Room:
        """Rounded down to coarse steps, so that a date in the system prompt moves no cut."""
        if self.ceiling - fixed < MIN_ROOM:
            raise OverBudget
        return Room(_coarse(self.budget - fixed), _coarse(self.ceiling - fixed))


def _coarse(tokens: int) -> int:
    step = 1 << (tokens // _STEPS).bit_length()
    return tokens // step * step


def fair_share(sizes: Sequence[int], allowance: int) -> int:
    """The largest cap under which the sizes fit: small items stay whole, and large ones share alike."""
    for taken, size in enumerate(sorted(sizes)):
        share = allowance // (len(sizes) - taken)
        if size > share:
            return max(0, share)
        allowance -= size
    return max(sizes, default=0)


class Allowance:
    """Tokens to spend. `filter(allowance.take, lines)` skips what does not fit; `takewhile` stops at it."""

    def __init__(self, tokens: int, count: Count) -> None:
        self.left, self._count = tokens, count

    def spend(self, tokens: int) -> bool:
        if tokens > self.left:
            return False
        self.left -= tokens
        return True

    def take(self, line: str) -> bool:
        return self.spend(self._count(line) + 1)
