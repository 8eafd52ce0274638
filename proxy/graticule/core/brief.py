"""The model's own summary of a conversation, as the journal hands it to the fold."""

from __future__ import annotations

from typing import NamedTuple

BRIEF = "brief"
"""The kind of cue."""


class Brief(NamedTuple):
    turn: int = 0
    """The last that its writer had seen."""
    text: str = ""
    tokens: int = 0
    is_fresh: bool = False
    """What it takes in the latest collection's digest, and whether that was the first to show it."""

    @classmethod
    def of_cue(cls, cue: str) -> Brief:
        turn, _, text = cue.partition(" ")
        return cls(int(turn), text)

    @property
    def as_cue(self) -> str:
        return f"{self.turn} {self.text}"
