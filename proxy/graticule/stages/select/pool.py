"""The bounded pool of original passages that the digest is built from, managed by AWE."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from graticule.core.awe import AWE, Floats, Lists, best_first
from graticule.core.draft import Draft
from graticule.distill.reading import Passage
from graticule.stages.simplify.reading import reading_of

_OVERHEAD = 4
"""A passage's part of the gap marks and source lines around it."""


class Extract(NamedTuple):
    position: int
    passage: Passage


class Scores(NamedTuple):
    values: Floats
    used_at: Floats
    """The last turn that quoted each passage, or 0."""


Rank = Callable[[Sequence[Extract]], Scores]


@dataclass(frozen=True)
class PassagePool:
    """Keyed by text, so that reading the same thing again is a hit and not a second entry."""

    lists: Lists[str] = ()
    p: float | None = None
    """T1's target, as a share of the capacity."""
    turn: int = 0
    extracts: dict[str, Extract] = field(default_factory=dict)
    """Those in T1 and T2, and the ghosts."""
    ranked: tuple[tuple[float, Extract], ...] = ()
    """Those in T1 and T2 with their scores, best first."""

    def updated(self, draft: Draft, arrivals: Iterable[int], capacity: int, rank: Rank) -> PassagePool:
        settings, extracts = draft.policy.awe, dict(self.extracts)
        touched = set()
        for position in arrivals:
            for passage in reading_of(draft, position).passages:
                key = passage.text if draft.policy.simplify.aggregate else f"{position} {passage.text}"
                if key not in extracts or extracts[key].position < position:
                    extracts[key] = Extract(position, passage)
                    touched.add(key)
        keys, (values, used_at) = list(extracts), rank(list(extracts.values()))
        scores = dict(zip(keys, values.tolist(), strict=True))
        used = set(compress(keys, used_at > self.turn))
        if draft.policy.select.eviction != "awe":
            return self._without_lists(draft, extracts, scores, capacity)

        p = capacity * (settings.initial_p if self.p is None else self.p)
        awe = AWE(capacity, scores.__getitem__, p=p, lists=self.lists)
        for key in compress(keys, values == 0):
            awe.discard(key)
        known, admitted, room = {key for entries in self.lists for key, _ in entries}, [], 2 * capacity
        for key in (keys[n] for n in best_first(values)):
            # A newcomer behind so many better ones would be evicted and forgotten at once.
            if scores[key] and (key in used or (key in touched and (room > 0 or key in known))):
                admitted.append(key)
                room -= extracts[key].passage.tokens + _OVERHEAD
        # ARC admits whatever comes, so the best must come last.
        for key in reversed(admitted):
            size = extracts[key].passage.tokens + _OVERHEAD
            awe.access(key, size)
            if key in used and key in awe.t1:
                awe.access(key, size)
        lists = awe.lists()
        kept = {key: extracts[key] for entries in lists for key, _ in entries}
        ranked = _ranked(kept, scores, (*awe.t1, *awe.t2))
        return PassagePool(lists, awe.p / capacity if capacity else self.p, draft.turn, kept, ranked)

    @staticmethod
    def _without_lists(
        draft: Draft, extracts: dict[str, Extract], scores: dict[str, float], room: int
    ) -> PassagePool:
        if draft.policy.select.eviction == "oldest":
            scores = {key: extracts[key].position if score else 0 for key, score in scores.items()}
        remembered, kept, known = 2 * room, [], {}
        for key in sorted((key for key in extracts if scores[key]), key=lambda key: -scores[key]):
            size = extracts[key].passage.tokens + _OVERHEAD
            room, remembered = room - size, remembered - size
            if remembered < 0:
                break
            known[key] = extracts[key]
            if room >= 0:
                kept.append(key)
        return PassagePool((), None, draft.turn, known, _ranked(known, scores, kept))


def _ranked(
    extracts: dict[str, Extract], scores: dict[str, float], keys: Iterable[str]
) -> tuple[tuple[float, Extract], ...]:
    return tuple((scores[key], extracts[key]) for key in sorted(keys, key=lambda key: -scores[key]))
