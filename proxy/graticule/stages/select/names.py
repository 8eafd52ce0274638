"""Where each name was seen in the text that has left: the source of the digest's index."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from zlib import crc32

from graticule.core.awe import Floats, best_first
from graticule.core.draft import Draft
from graticule.distill.page import ORDINARY
from graticule.distill.reading import SPEECH, Passage, Reading
from graticule.distill.words import is_incidental
from graticule.stages.select.occurrences import Occurrence, OccurrenceTable
from graticule.stages.select.usage import UseCounts
from graticule.stages.simplify.reading import reading_of

_REMEMBERED = 4000
_PLACES = 6
_POSITION = (1 << 32) - 1
_NOISY = 4
"""In lines that repeat this much, a name is a counter or a timestamp unless someone has used it."""
_ROUTINE = 0.15
"""The salience of library frames, generated files and tests that passed."""
_RECORDS = ("json", "table")
"""Kinds in which a value of any shape may be an id."""
_RUNS = ("log", "tests", "traceback", "listing")
_ALTERNATIVES = re.compile(r"[A-Za-z]+(?:/[A-Za-z]+)+")
"""In a sentence, and/or is not a path."""
_MENTIONED = 0.45
"""What a name that a file only mentions counts for. Those that it defines say what is in it."""
_LOCAL = re.compile(r"[a-z]{1,3}\.\w+|/\w+|__\w+__|\d.*")
"""A method of a throwaway variable and the like, which mean nothing away from their line."""
_FINDINGS, _FILE, _FOUND = ("listing", "search"), re.compile(r".+/[^/]+\.[A-Za-z]\w{0,5}"), ORDINARY
"""A file that a search found is likely to be opened."""
_NAMES_IN_A_RUN = 30
"""A run that prints more names than this is listing packages or files, and each matters the less."""


@dataclass(frozen=True)
class NameIndex:
    occurrences: OccurrenceTable = field(default_factory=OccurrenceTable)
    """Likeliest to be needed first."""
    scores: Sequence[float] = ()
    lines: array[int] = field(default_factory=lambda: array("Q"))
    """Each line's checksum above its message's position, in order. Far smaller than the lines."""

    def sources_of(self, lines: Iterable[str]) -> Counter[int]:
        """Of the messages that these names were last seen in, how many of the lines each may hold."""
        index, found = self.lines, []
        for checksum in map(_checksum, lines):
            at = bisect_left(index, checksum)
            while at < len(index) and index[at] - checksum <= _POSITION:
                found.append(index[at] - checksum)
                at += 1
        return Counter(found)

    def updated(
        self,
        draft: Draft,
        arrivals: Sequence[int],
        usage: UseCounts,
        rank: Callable[[Mapping[str, Occurrence]], Floats],
    ) -> NameIndex:
        occurrences, used = dict(self.occurrences), usage.uses
        for position in arrivals:
            reading = reading_of(draft, position)
            crowd = max(1, len(reading.names) / _NAMES_IN_A_RUN) if reading.kind in _RUNS else 1
            for passage in (passage for passage in reading.passages if passage.names):
                salience = passage.salience / passage.noise / crowd
                salience *= _MENTIONED if _is_body(reading, passage) else 1
                for name in passage.names:
                    # To write a name is to use it once, which says nothing in its favour.
                    uses = (used[name].times if name in used else 0) - (reading.kind == SPEECH)
                    if uses <= 0 and _is_clutter(reading, passage, name):
                        continue
                    places, most = occurrences.get(name) or ((), 0.0)
                    if position not in places:
                        is_found = reading.kind in _FINDINGS and _FILE.fullmatch(name)
                        worth = max(most, salience, _FOUND if is_found else 0)
                        occurrences[name] = Occurrence((*places[1 - _PLACES :], position), worth)
        names, scores = list(occurrences), rank(occurrences)
        best = best_first(scores)[:_REMEMBERED]
        kept = OccurrenceTable({names[n]: occurrences[names[n]] for n in best})
        sources = set(kept.positions)
        new = sources.intersection(arrivals)
        old = sources - new
        lines = [entry for entry in self.lines if entry & _POSITION in old]
        lines += [
            _checksum(line) | position for position in new for line in reading_of(draft, position).lines
        ]
        return NameIndex(kept, array("d", scores[best].tolist()), array("Q", sorted(lines)))


def _is_body(reading: Reading, passage: Passage) -> bool:
    return reading.kind == "source" and passage.salience <= ORDINARY


def _is_clutter(reading: Reading, passage: Passage, name: str) -> bool:
    if reading.kind == "diff" and name.startswith(("a/", "b/")):
        return True
    if passage.noise > _NOISY or passage.salience <= _ROUTINE:
        return True
    if _is_body(reading, passage) and _LOCAL.fullmatch(name):
        return True
    if passage.is_prose and _ALTERNATIVES.fullmatch(name):
        return True
    return reading.kind not in _RECORDS and is_incidental(name)


def _checksum(line: str) -> int:
    return crc32(line.encode("utf-8", "surrogatepass")) << 32
