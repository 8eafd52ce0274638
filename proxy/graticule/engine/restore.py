"""The state of the fold at a logged request, worked out again from the store."""

from __future__ import annotations

from graticule import tokens
from graticule.core.draft import Draft
from graticule.core.fold import Chain, Fold
from graticule.core.policy import Policy
from graticule.engine.terms import Programs
from graticule.store.records import JournalEntry, Record, Stint, StoreError
from graticule.store.store import Store
from graticule.wire import dialects

_UNBOUNDED = 1 << 40


class Restorer:
    """Keeps its caches, so a second look at a conversation is quick. Safe to call from several threads."""

    def __init__(self, store: Store) -> None:
        self._store, self._programs = store, Programs(store)
        self._dialects, self._fold = dialects(tokens.count), Fold(tokens.count, 200_000)

    def __call__(self, record: Record) -> Draft:
        """A request that was not folded is only classified. Raises `StoreError` if its body was not kept."""
        if (body := self._store.bodies(record.id, expanded=True)[0]) is None:
            raise StoreError(f"the body of request {record.id} was not kept")
        history, plain = self._dialects[record.dialect].parse(body).history, self._programs.of(Policy())
        entry = self._store.terms(record.id) or JournalEntry(
            (Stint(0, plain.fingerprint, _UNBOUNDED, _UNBOUNDED),)
        )
        schedule = self._programs.schedule(entry.stints, plain)
        view = self._fold(
            Chain(history, record.dialect.encode()), schedule, entry.fallbacks, cues=entry.cues
        ).view
        return Draft(history, view, schedule[-1].policy, schedule[-1].room, tokens.count)
