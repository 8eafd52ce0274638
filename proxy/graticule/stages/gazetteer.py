"""Where each name was seen in the text that has left: the source of the digest's index."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from graticule.core.draft import Draft
from graticule.stages.sources import reading_of
from graticule.stages.usage import Usage

_REMEMBERED = 4000
_PLACES = 6
_NOISY = 4
"""In lines that repeat this much, a name is a counter or a timestamp unless someone has used it."""


class Sighting(NamedTuple):
    positions: tuple[int, ...]
    """The latest messages that hold the name, oldest first."""
    salience: float


@dataclass(frozen=True)
class Gazetteer:
    sightings: dict[str, Sighting] = field(default_factory=dict)
    """Likeliest to be needed first."""
    scores: tuple[float, ...] = ()

    @cached_property
    def sources(self) -> frozenset[int]:
        """The messages that these names were last seen in."""
        return frozenset(position for sighting in self.sightings.values() for position in sighting.positions)

    def updated(
        self, draft: Draft, arrivals: Iterable[int], score: Callable[[str, Sighting], float]
    ) -> Gazetteer:
        sightings, used = dict(self.sightings), draft.carried(Usage).uses
        for position in arrivals:
            for passage in reading_of(draft, position).passages:
                salience = passage.salience / passage.noise
                for name in passage.names:
                    if passage.noise > _NOISY and name not in used:
                        continue
                    places, best = sightings.get(name) or ((), 0.0)
                    if position not in places:
                        sightings[name] = Sighting((*places[1 - _PLACES :], position), max(best, salience))
        scores = {name: score(name, sighting) for name, sighting in sightings.items()}
        kept = heapq.nlargest(_REMEMBERED, scores, scores.__getitem__)
        return Gazetteer({name: sightings[name] for name in kept}, tuple(scores[name] for name in kept))
