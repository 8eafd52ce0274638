"""Thousands of names with where each was seen, packed: every live conversation holds such a table."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain, pairwise
from typing import NamedTuple


class Occurrence(NamedTuple):
    positions: tuple[int, ...]
    """The latest messages that hold the name, oldest first."""
    salience: float


class OccurrenceTable:
    """About a tenth of the size of a dictionary. A turn looks up a few names, and a collection reads them all."""

    def __init__(self, table: Mapping[str, Occurrence] = {}) -> None:
        # Names of one passage mostly share a occurrence.
        kinds = {occurrence: kind for kind, occurrence in enumerate(dict.fromkeys(table.values()))}
        self._names = "\n".join(["", *table, ""])
        self._kinds = array("I", map(kinds.__getitem__, table.values()))
        self._saliences = array("d", [occurrence.salience for occurrence in kinds])
        self._starts = array("I", accumulate([len(occurrence.positions) for occurrence in kinds], initial=0))
        self.positions = array("I", chain.from_iterable(occurrence.positions for occurrence in kinds))

    def positions_of(self, name: str) -> tuple[int, ...]:
        if (at := self._names.find(f"\n{name}\n")) < 0:
            return ()
        kind = self._kinds[self._names.count("\n", 0, at)]
        return tuple(self.positions[self._starts[kind] : self._starts[kind + 1]])

    def __iter__(self) -> Iterator[tuple[str, Occurrence]]:
        spans = zip(pairwise(self._starts), self._saliences, strict=True)
        kinds = [Occurrence(tuple(self.positions[start:stop]), salience) for (start, stop), salience in spans]
        return zip(self._names.split("\n")[1:-1], map(kinds.__getitem__, self._kinds), strict=True)
