"""Which names and lines the model and the user have used, how often and how lately."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.stages.simplify.reading import reading_of

_REMEMBERED = 8000


class Use(NamedTuple):
    times: int
    first_turn: int
    last_turn: int


@dataclass(frozen=True)
class UseCounts:
    end: int = 0
    uses: dict[str, Use] = field(default_factory=dict)
    """By name or line, least recent first."""

    def updated(self, draft: Draft) -> UseCounts:
        uses = dict(self.uses)
        for position in range(self.end, draft.end):
            item = draft.item(position)
            if item.label.voice in (Voice.MODEL, Voice.HUMAN):
                passages = reading_of(draft, position).passages
                for key in dict.fromkeys(key for p in passages for key in (*p.names, *p.lines)):
                    old = uses.pop(key, Use(0, item.turn, item.turn))
                    uses[key] = Use(old.times + 1, old.first_turn, item.turn)
        return UseCounts(draft.end, dict(islice(uses.items(), max(0, len(uses) - _REMEMBERED), None)))

    def last_quoted(self, draft: Draft, position: int) -> int:
        """The last turn that repeated one of this message's lines, or else its own turn."""
        found = filter(None, map(self.uses.get, reading_of(draft, position).lines))
        return max([draft.item(position).turn, *(use.last_turn for use in found)])

    def last_use(self, draft: Draft, position: int) -> int | None:
        """The last turn that used something which the model can only have learned from here on."""
        turn = draft.item(position).turn
        keys = (key for p in reading_of(draft, position).passages for key in (*p.names, *p.lines))
        found = (self.uses.get(key) for key in keys)
        return max((use.last_turn for use in found if use and use.first_turn > turn), default=None)
