"""Scores a message with what surrounds it: an answer rarely repeats the words of its question."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from graticule.core.draft import Draft
from graticule.distill.words import terms
from graticule.stages.recall.dates import opening_date, same_day
from graticule.stages.recall.index import Hits
from graticule.stages.sources import OUTPUTS, results_of

_Gain = tuple[int, str, float]
"""A position, a term, and what the term is worth there."""

_CHAT_NEIGHBOURS = {1: 0.7, -1: 0.5, 2: 0.5, -2: 0.4}
"""By distance, the part of a term's score that a message lends. A topic of a chat lasts a few turns."""
_WORK_NEIGHBOURS = {1: 0.5, -1: 0.25}
_SAME_DAY = 0.5
"""The part that a date lends to the messages after it."""
_SPEAKER = re.compile(r"(?:\[[^\]\n]{1,40}\] ?)?(\w[\w .'-]{0,30})(?:: |：)")
_NAMED_SPEAKER = 1.6
"""A name that opens every other turn weighs nothing as a term, yet it says whose turns are wanted."""


def in_context(draft: Draft, hits: Hits, sources: Mapping[int, float], is_chat: bool) -> dict[int, float]:
    """Scores for the sources and the messages around them. Each term counts once, where it is strongest."""
    by_term = defaultdict[int, dict[str, float]](dict)
    for position, term, gain in _gains(draft, hits, sources, is_chat):
        by_term[position][term] = max(by_term[position].get(term, 0), gain)
    scores = {position: sum(gains.values()) for position, gains in by_term.items()}
    for source, score in sources.items():
        # A call names what its result holds, as a path does for a file.
        for result in results_of(draft, source):
            scores[result] = scores.get(result, 0) + score
    for position in scores if is_chat else ():
        speaker = _SPEAKER.match(draft.history[position].text)
        if speaker and not hits.query.isdisjoint(terms(speaker[1])):
            scores[position] *= _NAMED_SPEAKER
    return scores


def _gains(draft: Draft, hits: Hits, sources: Mapping[int, float], is_chat: bool) -> Iterator[_Gain]:
    borrowers = set()
    for source, score in sources.items():
        # A long text scores by its best passage, which may hold only some of its terms.
        gains = {term: gain * score / hits.scores[source] for term, gain in hits.gains[source].items()}
        yield from ((source, term, gain) for term, gain in gains.items())
        for position, term, gain in _lent(draft, source, gains, is_chat):
            borrowers.add(position)
            yield position, term, gain
    for position in sorted(borrowers - sources.keys()) if is_chat else ():
        yield from ((position, term, gain) for term, gain in hits.gains.get(position, {}).items())


def _lent(draft: Draft, source: int, gains: Mapping[str, float], is_chat: bool) -> Iterator[_Gain]:
    for distance, part in (_CHAT_NEIGHBOURS if is_chat else _WORK_NEIGHBOURS).items():
        neighbour = source + distance
        if 0 <= neighbour < draft.end and draft.label(neighbour).voice not in OUTPUTS:
            yield from ((neighbour, term, part * gain) for term, gain in gains.items())
    if is_chat and (named := [term for term in terms(opening_date(draft, source)) if term in gains]):
        for position in same_day(draft, source):
            yield from ((position, term, _SAME_DAY * gains[term]) for term in named)
