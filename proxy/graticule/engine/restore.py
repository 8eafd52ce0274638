"""The state of the fold at a logged request, worked out again from the store."""

from __future__ import annotations

from dataclasses import replace

from graticule import tokens
from graticule.core.caches import RESTORED_BYTES
from graticule.core.conversation import Message
from graticule.core.draft import Draft
from graticule.core.fold import Chain, Fold
from graticule.core.policy import Policy
from graticule.engine.folding import view_for
from graticule.engine.policies import CompiledPolicies
from graticule.store.records import JournalEntry, PolicySpan, Record, StoreError
from graticule.store.store import Store
from graticule.wire import dialects

_UNBOUNDED = 1 << 40


class Restorer:
    """Keeps its caches, so a second look at a conversation is quick. Safe to call from several threads."""

    def __init__(self, store: Store) -> None:
        self._store, self._policies = store, CompiledPolicies(store)
        self._dialects, self._fold = (
            dialects(tokens.count),
            Fold(tokens.count, RESTORED_BYTES, RESTORED_BYTES),
        )

    def __call__(self, record: Record) -> Draft:
        """A request that was not folded is only classified. Raises `StoreError` if its body was not kept."""
        if (body := self._store.bodies(record.id, expanded=True)[0]) is None:
            raise StoreError(f"the body of request {record.id} was not kept")
        history, plain = self._dialects[record.dialect].parse(body).history, self._policies.of(Policy())
        rows = self._store.rows(record.id)
        history = [
            _named(m, row.handle) for m, row in zip(history, rows[len(rows) - len(history) :], strict=True)
        ]
        entry = self._store.terms(record.id) or JournalEntry(
            (PolicySpan(0, plain.fingerprint, _UNBOUNDED, _UNBOUNDED),)
        )
        schedule = self._policies.schedule(entry.spans, plain)
        view = view_for(self._fold, Chain(history, record.dialect.encode()), schedule, entry)
        return Draft(history, view, schedule[-1].policy, schedule[-1].room, tokens.count)


def _named(message: Message, handle: str) -> Message:
    """One in which a credential is masked hashes differently, but the archive knows it by its old handle."""
    if message.handle == handle:
        return message
    return replace(message, key=bytes.fromhex(handle) + message.key[len(handle) // 2 :], _memo={})
