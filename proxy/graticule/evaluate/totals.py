"""What a replay adds up, and the figures that it reports from that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from graticule.evaluate.methods import Subject


class Amounts(defaultdict[str, float]):
    def __init__(self) -> None:
        super().__init__(float)

    def add(self, weight: float = 1, /, **amounts: float) -> None:
        for name, amount in amounts.items():
            self[name] += weight * amount

    def percent(self, part: str, whole: str) -> float:
        return round(100 * self[part] / self[whole], 2) if self[whole] else 0.0


@dataclass
class Totals:
    """Over some sessions. The first three are sums, which a sample scales up."""

    by_subject: list[Amounts]
    recorded: Amounts = field(default_factory=Amounts)
    """Of the requests as the agent made them."""
    tool_costs: Amounts = field(default_factory=Amounts)
    budgets: dict[int, int] = field(default_factory=dict)
    """The most that each subject's budget came to."""
    tool_sizes: dict[str, int] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)
    unpriced: set[str] = field(default_factory=set)
    conversations: int = 0
    requests: int = 0
    """These two are what was really replayed."""

    @classmethod
    def empty(cls, subjects: int) -> Self:
        return cls([Amounts() for _ in range(subjects)])

    @classmethod
    def of(cls, subjects: int, parts: Iterable[tuple[Totals, float]]) -> Self:
        """From parts, each with the number of its like that it stands for."""
        whole = cls.empty(subjects)
        for part, weight in parts:
            for own, other in zip(whole._sums(), part._sums(), strict=True):
                own.add(weight, **other)
            for index, budget in part.budgets.items():
                whole.budgets[index] = max(budget, whole.budgets.get(index, 0))
            whole.tool_sizes |= part.tool_sizes
            whole.called |= part.called
            whole.unpriced |= part.unpriced
            whole.conversations += part.conversations
            whole.requests += part.requests
        return whole

    def _sums(self) -> list[Amounts]:
        return [*self.by_subject, self.recorded, self.tool_costs]

    @property
    def unit(self) -> str:
        """One model without a price leaves plain input tokens as the only unit that all have in common."""
        return "cost" if self.unpriced else "dollars"

    def dollars(self, amount: float) -> float | None:
        return round(amount, 6) if self.recorded["dollars"] else None

    def row(self, index: int, subject: Subject) -> dict[str, Any]:
        own, recorded = self.by_subject[index], self.recorded

        def against_recorded(name: str) -> float:
            return round(100 * own[name] / recorded[name], 2) if recorded[name] else 0.0

        return {
            "method": subject.name,
            "budget": self.budgets.get(index, 0),
            "auto": subject.budget == "auto",
            **{
                key: round(own[key])
                for key in ("requests", "refused", "over_budget", "tokens", "cost", "compactions")
            },
            "dollars": self.dollars(own["dollars"]),
            "tokens_percent": against_recorded("tokens"),
            "cost_percent": against_recorded(self.unit),
            "cache_breaks_percent": own.percent("breaks", "requests"),
            "starved_turns_percent": own.percent("starved", "requests"),
            "names_kept_percent": round(100 - own.percent("names_missed", "names"), 2),
            "lines_kept_percent": round(100 - own.percent("lines_missed", "lines"), 2),
        }

    def paid(self) -> dict[str, Any]:
        """What the logs themselves report. Compactions are calls of their own, which most logs leave out."""
        names = ("reported_requests", "reported_tokens", "reported_cached", "reported_written", "compactions")
        return {
            **{name.removeprefix("reported_"): round(self.recorded[name]) for name in names},
            "dollars": self.dollars(self.recorded["dollars"]),
            "compaction_dollars": self.dollars(self.recorded["compaction_dollars"]),
            "fixed_tokens": round(self.recorded["fixed_tokens"] / (self.recorded["requests"] or 1)),
        }
