"""What one trial of one arm came to."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    """What was not measured, or does not apply, is None."""

    evidence: bool
    tokens: int
    collections: int
    prompt: int
    """A hash of the last one that was sent."""
    briefs: int | None = None
    """The collections that had a new one."""
    correct: bool | None = None
    violated: bool | None = None
    rereads: int | None = None
    overflowed: bool | None = None
    cut_short: bool | None = None
    steps: int | None = None
    files: int | None = None
    """How far along the trail the closed loop got."""
    stuck: bool | None = None
    """The closed loop ran out of steps."""
    variants: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.evidence if self.correct is None else self.correct
