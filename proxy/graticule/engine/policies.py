"""The policies and rooms under which a conversation has been rewritten so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from graticule.core.budget import Room
from graticule.core.caches import LRU, POLICY_BYTES
from graticule.core.fold import ActivePolicy, Pipeline
from graticule.core.policy import Policy
from graticule.engine.journal import Found
from graticule.settings.policies import load_stage
from graticule.settings.yaml import SettingsError
from graticule.stages.pipeline import pipeline
from graticule.store.records import JournalEntry, PolicySpan, StoreError
from graticule.store.store import Store


@dataclass(frozen=True)
class CompiledPolicy:
    """A policy, ready to run."""

    fingerprint: str
    source: bytes
    policy: Policy
    pipeline: Pipeline


class CompiledPolicies:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._known: LRU[str, CompiledPolicy] = LRU(POLICY_BYTES)
        self._last: tuple[Policy, CompiledPolicy] | None = None

    def of(self, policy: Policy) -> CompiledPolicy:
        if (last := self._last) and last[0] is policy:
            return last[1]
        source = msgspec.json.encode(policy)
        fingerprint = sha256(source).hexdigest()[:16]
        if (compiled := self._known.get(fingerprint)) is None:
            stages = pipeline([(plugin, load_stage(plugin)) for plugin in policy.stages])
            compiled = CompiledPolicy(fingerprint, source, policy.scaled(), stages)
            self._known.put(fingerprint, compiled, 4 * len(source))
        self._last = policy, compiled
        return compiled

    def schedule(self, spans: Sequence[PolicySpan], current: CompiledPolicy) -> list[ActivePolicy]:
        compiled = ((span, self._recorded(span.policy) or current) for span in spans)
        return [
            ActivePolicy(s.since, p.fingerprint, p.policy, p.pipeline, Room(s.size, s.ceiling))
            for s, p in compiled
        ]

    def _recorded(self, fingerprint: str) -> CompiledPolicy | None:
        if compiled := self._known.get(fingerprint):
            return compiled
        try:
            source = self._store.policy(fingerprint) if self._store else None
            compiled = self.of(msgspec.json.decode(source, type=Policy)) if source else None
        except (StoreError, SettingsError, msgspec.DecodeError):
            return None
        if compiled:
            self._known.put(fingerprint, compiled, 4 * len(compiled.source))
        return compiled


def continued(found: Found[JournalEntry], end: int, compiled: CompiledPolicy, room: Room) -> JournalEntry:
    """The terms of the requests before this one, followed by those of this one if they differ."""
    now = (compiled.fingerprint, room.size, room.ceiling)
    if found.same and _terms(found.same) == now:
        return found.same
    if found.earlier is None:
        return JournalEntry((PolicySpan(0, *now),))
    change = () if _terms(found.earlier) == now else (PolicySpan(end, *now),)
    return replace(found.earlier, spans=found.earlier.spans + change, learned=None)


def replayed(logged: JournalEntry, compiled: CompiledPolicy, room: Room) -> JournalEntry:
    """A logged request's terms with one policy throughout. Its earlier rooms stay, unless its own has changed."""
    is_same_room = _terms(logged)[1:] == (room.size, room.ceiling)
    spans = logged.spans if is_same_room else (PolicySpan(0, "", room.size, room.ceiling),)
    return replace(logged, spans=tuple(replace(span, policy=compiled.fingerprint) for span in spans))


def _terms(entry: JournalEntry) -> tuple[str, int, int]:
    span = entry.spans[-1]
    return span.policy, span.size, span.ceiling
