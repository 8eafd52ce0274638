"""What a conversation has been through that its history does not show."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import sha256

import msgspec

from graticule.core.budget import Room
from graticule.core.fold import Chain, Pipeline, Terms
from graticule.core.lru import LRU
from graticule.core.policy import Policy
from graticule.settings.policies import load_stage
from graticule.settings.yaml import SettingsError
from graticule.stages import pipeline
from graticule.store.records import JournalEntry, Stint, StoreError
from graticule.store.sqlite import Store

_RECENT, _BATCH = 8, 500


@dataclass(frozen=True)
class Program:
    """A policy, ready to run."""

    fingerprint: str
    source: bytes
    policy: Policy
    pipeline: Pipeline


@dataclass(frozen=True)
class Past:
    stints: tuple[Stint, ...]
    fallbacks: frozenset[int] = frozenset()
    collections: int = 0
    """As of the request before this one."""
    problem: str | None = None


class Journal:
    """Memory answers first, for entries that are still being written or that the store failed to take."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._entries: LRU[bytes, JournalEntry] = LRU(20_000)
        self._programs: LRU[str, Program] = LRU(256)

    def program(self, policy: Policy) -> Program:
        source = msgspec.json.encode(policy)
        fingerprint = sha256(source).hexdigest()[:16]
        if (program := self._programs.get(fingerprint)) is None:
            stages = pipeline([(plugin, load_stage(plugin)) for plugin in policy.stages])
            self._programs.put(fingerprint, program := Program(fingerprint, source, policy.scaled(), stages))
        return program

    def remember(self, prefix: bytes, entry: JournalEntry) -> None:
        self._entries.put(prefix, entry)

    def past(self, chain: Chain, program: Program, room: Room) -> Past:
        """The terms of the requests before this one, followed by those of this one if they differ."""
        end, now = chain.points[-1], (program.fingerprint, room.size, room.ceiling)
        same, earlier, problem = self._lookup(chain)
        collections = earlier.collections if earlier else 0
        if same and _terms(same.stints[-1]) == now:
            return Past(same.stints, same.fallbacks, collections, problem)
        if earlier is None:
            return Past((Stint(0, *now),), problem=problem)
        change = () if _terms(earlier.stints[-1]) == now else (Stint(end, *now),)
        return Past(earlier.stints + change, earlier.fallbacks, collections, problem)

    def schedule(self, past: Past, current: Program) -> list[Terms]:
        programs = ((stint, self._recorded(stint.policy) or current) for stint in past.stints)
        return [
            Terms(s.since, p.fingerprint, p.policy, p.pipeline, Room(s.size, s.ceiling)) for s, p in programs
        ]

    def _lookup(self, chain: Chain) -> tuple[JournalEntry | None, JournalEntry | None, str | None]:
        """The entry of this very request, and that of the latest one which it extends."""
        prefixes, same, problem = chain.hashes[::-1], None, None
        start, size = 0, _RECENT
        while batch := prefixes[start : start + size]:
            try:
                stored = self._store.journal(batch) if self._store and not problem else {}
            except StoreError as error:
                stored, problem = {}, str(error)
            for prefix in batch:
                entry = self._entries.get(prefix) or stored.get(prefix)
                if prefix == prefixes[0]:
                    same = entry
                elif entry:
                    return same, entry, problem
            start, size = start + size, _BATCH
        return same, None, problem

    def _recorded(self, fingerprint: str) -> Program | None:
        if program := self._programs.get(fingerprint):
            return program
        try:
            source = self._store.policy(fingerprint) if self._store else None
            program = self.program(msgspec.json.decode(source, type=Policy)) if source else None
        except (StoreError, SettingsError, msgspec.DecodeError):
            return None
        if program:
            self._programs.put(fingerprint, program)
        return program


def _terms(stint: Stint) -> tuple[str, int, int]:
    return stint.policy, stint.size, stint.ceiling
