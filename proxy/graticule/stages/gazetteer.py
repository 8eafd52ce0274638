"""Where each name was seen in the text that has left: the source of the digest's index."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from graticule.core.draft import Draft
from graticule.stages.sources import reading_of

_REMEMBERED = 4000
_PLACES = 6


class Sighting(NamedTuple):
    positions: tuple[int, ...]
    """The latest messages that hold the name, oldest first."""
    salience: float


@dataclass(frozen=True)
class Gazetteer:
    sightings: dict[str, Sighting] = field(default_factory=dict)
    """Likeliest to be needed first."""
    scores: tuple[float, ...] = ()

    def updated(
        self, draft: Draft, arrivals: Iterable[int], score: Callable[[str, Sighting], float]
    ) -> Gazetteer:
        sightings = dict(self.sightings)
        for position in arrivals:
            for passage in reading_of(draft, position).passages:
                salience = passage.salience / passage.noise
                for name in passage.names:
                    places, best = sightings.get(name) or ((), 0.0)
                    if position not in places:
                        sightings[name] = Sighting((*places[1 - _PLACES :], position), max(best, salience))
        scores = {name: score(name, sighting) for name, sighting in sightings.items()}
        kept = heapq.nlargest(_REMEMBERED, scores, scores.__getitem__)
        return Gazetteer({name: sightings[name] for name in kept}, tuple(scores[name] for name in kept))
