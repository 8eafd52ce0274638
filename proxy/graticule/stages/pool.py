"""The bounded pool of original passages that the digest is built from, managed by AWE."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from graticule.core.awe import AWE, Lists
from graticule.core.draft import Draft
from graticule.distill.reading import Passage
from graticule.stages.attention import Attention
from graticule.stages.sources import reading_of

_OVERHEAD = 4
"""A passage's part of the gap marks and source lines around it."""


class Extract(NamedTuple):
    position: int
    passage: Passage


@dataclass(frozen=True)
class Pool:
    """Keyed by text, so that reading the same thing again is a hit and not a second entry."""

    lists: Lists[str] = ()
    p: float | None = None
    """T1's target, as a share of the capacity."""
    turn: int = 0
    extracts: dict[str, Extract] = field(default_factory=dict)
    """Those in T1 and T2, and the ghosts."""
    ranked: tuple[tuple[float, Extract], ...] = ()
    """Those in T1 and T2 with their scores, best first."""

    def updated(self, draft: Draft, arrivals: Iterable[int], capacity: int, attention: Attention) -> Pool:
        settings, extracts = draft.policy.awe, dict(self.extracts)
        touched = set()
        for position in arrivals:
            for passage in reading_of(draft, position).passages:
                key = passage.text if draft.policy.simplify.aggregate else f"{position} {passage.text}"
                if key not in extracts or extracts[key].position < position:
                    extracts[key] = Extract(position, passage)
                    touched.add(key)
        estimates = attention.of_passages(extracts)
        scores = {key: estimate.score for key, estimate in estimates.items()}
        used = {key for key, estimate in estimates.items() if estimate.used_at > self.turn}
        if draft.policy.select.eviction != "awe":
            return self._without_lists(draft, extracts, scores, capacity)

        p = capacity * (settings.initial_p if self.p is None else self.p)
        awe = AWE(capacity, scores.__getitem__, p=p, lists=self.lists)
        for key in extracts:
            if not scores[key]:
                awe.discard(key)
        # ARC admits whatever comes, so the best must come last.
        for key in sorted(touched | used, key=lambda key: (scores[key], key)):
            if scores[key]:
                size = extracts[key].passage.tokens + _OVERHEAD
                awe.access(key, size)
                if key in used and key in awe.t1:
                    awe.access(key, size)
        lists = awe.lists()
        known = {key: extracts[key] for entries in lists for key, _ in entries}
        ranked = _ranked(known, scores, (*awe.t1, *awe.t2))
        return Pool(lists, awe.p / capacity if capacity else self.p, draft.turn, known, ranked)

    @staticmethod
    def _without_lists(
        draft: Draft, extracts: dict[str, Extract], scores: dict[str, float], room: int
    ) -> Pool:
        if draft.policy.select.eviction == "oldest":
            scores = {key: extracts[key].position * (score > 0) for key, score in scores.items()}
        remembered, kept, known = 2 * room, [], {}
        for key in sorted((key for key in extracts if scores[key]), key=lambda key: -scores[key]):
            size = extracts[key].passage.tokens + _OVERHEAD
            room, remembered = room - size, remembered - size
            if remembered < 0:
                break
            known[key] = extracts[key]
            if room >= 0:
                kept.append(key)
        return Pool((), None, draft.turn, known, _ranked(known, scores, kept))


def _ranked(
    extracts: dict[str, Extract], scores: dict[str, float], keys: Iterable[str]
) -> tuple[tuple[float, Extract], ...]:
    return tuple((scores[key], extracts[key]) for key in sorted(keys, key=lambda key: -scores[key]))
