"""What a conversation has been through that its history does not show, under the prefix it concerns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar, cast

from msgspec import Struct

from graticule.core.caches import JOURNAL_BYTES, LRU
from graticule.core.fold import Chain
from graticule.store.masking import Origin
from graticule.store.records import Splice, StoreError
from graticule.store.store import Store

T = TypeVar("T", bound=Struct)
_RECENT, _BATCH = 2, 500
_ENTRY_BYTES = 1000


class Found(NamedTuple, Generic[T]):
    same: T | None
    """The entry of this very request, if it has been made before."""
    earlier: T | None = None
    """That of the latest request which this one extends."""
    point: int = 0
    """The length of that request's history."""
    intact: int | None = None
    """How much of that the client has left as it was, if not all."""


class Journal:
    """Memory stands in for a store that is absent, failing, or still writing."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.memory: LRU[bytes, Struct] = LRU(JOURNAL_BYTES)

    def remember(self, entries: Mapping[bytes, Struct]) -> None:
        for key, entry in entries.items():
            text = sum(map(len, entry.items)) if isinstance(entry, Splice) else 0
            self.memory.put(key, entry, _ENTRY_BYTES + text)

    def stored(self, entries: Mapping[bytes, Struct]) -> None:
        """From here on only the store answers, so that what it is made to forget is forgotten."""
        for key, entry in entries.items():
            if self.store and self.store.takes(entry):
                self.memory.discard(key, entry)


class Lookup:
    """One request's reading of the journal. After the store has failed once, it is not asked again."""

    def __init__(self, journal: Journal, origin: Origin | None = None) -> None:
        self._journal, self._origin = journal, origin or Origin()
        self.problem: str | None = None

    def entries(self, keys: Sequence[bytes], kind: type[T]) -> dict[bytes, T]:
        store, stored = self._journal.store, dict[bytes, T]()
        try:
            for start in range(0, len(keys) if store and not self.problem else 0, _BATCH):
                stored |= store.journal(keys[start : start + _BATCH], kind, self._origin) if store else {}
        except StoreError as error:
            self.problem = str(error)
        # The store comes first, since another replica may have written there since.
        found = ((key, stored.get(key) or self._journal.memory.get(key)) for key in keys)
        return {key: cast(T, entry) for key, entry in found if entry is not None}

    def along(self, chain: Chain, kind: type[T]) -> Found[T]:
        same, end, size = None, len(chain.points), _RECENT
        while end > 0:
            indexes = {chain.hash_at(index): index for index in reversed(range(max(0, end - size), end))}
            for key, entry in self.entries(list(indexes), kind).items():
                if indexes[key] < len(chain.points) - 1:
                    return Found(same, entry, chain.points[indexes[key]])
                same = entry
            end, size = end - size, _BATCH
        return Found(same)
