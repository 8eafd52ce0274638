"""What the stages of one collection hand on to each other. The next collection starts without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from graticule.core.budget import Allowance
from graticule.core.conversation import Count
from graticule.core.edits import Allow, DigestBudget, Project, Section

_HEADING_MARKUP = 4


class ReadTooEarly(Exception):
    """A stage asked for something that a later one decides."""


@dataclass
class Scratch:
    allowances: dict[int, Allow] = field(default_factory=dict)
    """From select and project, for project and simplify."""
    projections: dict[int, Project] = field(default_factory=dict)
    """From project, for simplify and layer."""
    sections: list[Section] = field(default_factory=list)
    """From any stage, for layer."""
    _budget: DigestBudget | None = None

    @property
    def budget(self) -> DigestBudget:
        """From select, for project."""
        if self._budget is None:
            raise ReadTooEarly("the digest's room is shared out by select")
        return self._budget

    @budget.setter
    def budget(self, budget: DigestBudget) -> None:
        self._budget = budget


def section_tokens(section: Section, count: Count) -> int:
    return count(section.heading) + _HEADING_MARKUP + sum(count(line) + 1 for line in section.lines)


def latest_within(heading: str, lines: Sequence[str], tokens: int, count: Count) -> list[str]:
    """The last of a section's lines that fit, in their order."""
    allowance = Allowance(tokens - count(heading) - _HEADING_MARKUP, count)
    return list(filter(allowance.take, reversed(lines)))[::-1]
