"""The policies and rooms under which a conversation has been rewritten so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from graticule.core.budget import Room
from graticule.core.fold import Pipeline, Terms
from graticule.core.lru import LRU
from graticule.core.policy import Policy
from graticule.engine.journal import Found
from graticule.settings.policies import load_stage
from graticule.settings.yaml import SettingsError
from graticule.stages import pipeline
from graticule.store.records import JournalEntry, Stint, StoreError
from graticule.store.store import Store


@dataclass(frozen=True)
class Program:
    """A policy, ready to run."""

    fingerprint: str
    source: bytes
    policy: Policy
    pipeline: Pipeline


class Programs:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._known: LRU[str, Program] = LRU(256)
        self._last: tuple[Policy, Program] | None = None

    def of(self, policy: Policy) -> Program:
        if (last := self._last) and last[0] is policy:
            return last[1]
        source = msgspec.json.encode(policy)
        fingerprint = sha256(source).hexdigest()[:16]
        if (program := self._known.get(fingerprint)) is None:
            stages = pipeline([(plugin, load_stage(plugin)) for plugin in policy.stages])
            self._known.put(fingerprint, program := Program(fingerprint, source, policy.scaled(), stages))
        self._last = policy, program
        return program

    def schedule(self, stints: Sequence[Stint], current: Program) -> list[Terms]:
        programs = ((stint, self._recorded(stint.policy) or current) for stint in stints)
        return [
            Terms(s.since, p.fingerprint, p.policy, p.pipeline, Room(s.size, s.ceiling)) for s, p in programs
        ]

    def _recorded(self, fingerprint: str) -> Program | None:
        if program := self._known.get(fingerprint):
            return program
        try:
            source = self._store.policy(fingerprint) if self._store else None
            program = self.of(msgspec.json.decode(source, type=Policy)) if source else None
        except (StoreError, SettingsError, msgspec.DecodeError):
            return None
        if program:
            self._known.put(fingerprint, program)
        return program


def continued(found: Found[JournalEntry], end: int, program: Program, room: Room) -> JournalEntry:
    """The terms of the requests before this one, followed by those of this one if they differ."""
    now = (program.fingerprint, room.size, room.ceiling)
    if found.same and _terms(found.same) == now:
        return found.same
    if found.earlier is None:
        return JournalEntry((Stint(0, *now),))
    change = () if _terms(found.earlier) == now else (Stint(end, *now),)
    return replace(found.earlier, stints=found.earlier.stints + change, learned=None)


def _terms(entry: JournalEntry) -> tuple[str, int, int]:
    stint = entry.stints[-1]
    return stint.policy, stint.size, stint.ceiling
