"""Sections that the optional stages add to the digest. They are written before its room is shared out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graticule.core.draft import Draft
from graticule.core.edits import Carry


class Supplement(NamedTuple):
    text: str
    tokens: int
    trusted: bool
    """Whether it holds only the user's words. Anything else stands in the frame for data."""


@dataclass(frozen=True)
class Supplements:
    by_heading: dict[str, Supplement] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.by_heading.values())

    def sections(self, *, trusted: bool) -> list[tuple[str, str]]:
        return [
            (heading, part.text)
            for heading, part in self.by_heading.items()
            if part.text and part.trusted == trusted
        ]


def supplement(draft: Draft, heading: str, entries: Sequence[str], allowance: int, *, trusted: bool) -> Carry:
    """The latest entries that fit, in their order."""
    kept, tokens = list[str](), draft.count(heading) + 4
    for entry in reversed(entries):
        if tokens + (cost := draft.count(entry) + 1) <= allowance:
            tokens += cost
            kept.insert(0, entry)
    part = Supplement("\n".join(kept), tokens * bool(kept), trusted)
    return Carry(Supplements(draft.carried(Supplements).by_heading | {heading: part}))
