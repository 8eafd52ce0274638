"""Long-term memory on the request path, and its upkeep: what comes in, what is promoted, what fades."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import log
from time import gmtime, strftime

from graticule.core.awe import attention, decay
from graticule.core.budget import Allowance
from graticule.core.caches import LRU, SCOPE_BYTES
from graticule.core.conversation import Message, Voice
from graticule.core.draft import Draft
from graticule.core.fold import Cue
from graticule.core.governance import Rule
from graticule.core.policy import AweSettings
from graticule.distill.statements import Statement, statement_in, supersedes
from graticule.distill.words import terms
from graticule.stages.classify.words import words_of
from graticule.stages.optional.memory import FACT, WITHDRAWN
from graticule.stages.optional.register import stated_by_user
from graticule.store.memory import MAX_CHARACTERS, Memory, MemoryFull, Scope
from graticule.store.records import StoreError
from graticule.store.store import Store

SCOPE_NAME = re.compile(r"[\w.:@-]{1,100}")
_PUBLISHED = AweSettings(cycle_turns=1, cycle_growth=1, use_bonus=0.1)
_DAY = 86_400
_ENTRY_BYTES = 1000
_BEARING = 0.15
"""The share of a fact's words, weighted by their rarity, that the task must have too."""
_ASKED = 0.3
"""What the share of the task's words that a fact has counts for, so that a short question finds a long fact."""
_SECRET = re.compile(r"\b(?:pass(?:word|phrase|code)|secret|token|key|pin|credentials?)$", re.IGNORECASE)


def weight(memory: Memory, now: float, cycle_days: float, relevance: float = 1.0) -> float:
    if memory.type == "anchor":
        return _PUBLISHED.weights.anchor * relevance
    cycles = max(0.0, now - memory.used) / (cycle_days * _DAY)
    return float(attention(_PUBLISHED, _PUBLISHED.weights.fact, relevance, cycles, memory.uses))


def line_of(memory: Memory) -> str:
    """As the model reads it."""
    return (
        f"- {memory.text} (from {memory.author or 'memory'}, {strftime('%Y-%m-%d', gmtime(memory.created))})"
    )


@dataclass(frozen=True)
class Contents:
    """One state of a scope."""

    entries: Sequence[Memory] = ()
    version: tuple[int, float, float] = (0, 0, 0)

    @cached_property
    def _terms(self) -> list[frozenset[str]]:
        return [frozenset(terms(memory.text)) for memory in self.entries]

    def rules(self, history: Sequence[Message]) -> tuple[Rule, ...]:
        """The anchors, less those that were promoted from this very history."""
        return tuple(
            Rule(f"{m.text} (from {m.author})" if m.author else m.text)
            for m in _from_elsewhere([m for m in self.entries if m.type == "anchor"], history)
        )

    def search(self, text: str, now: float, cycle_days: float, least: float = 0.0) -> list[Memory]:
        wanted, counts = set(terms(text)), Counter(term for own in self._terms for term in own)

        def mass(stems: AbstractSet[str]) -> float:
            return sum(log(1 + len(self.entries) / (counts[stem] or 1)) for stem in sorted(stems))

        scored, asked = [], mass(wanted)
        for memory, own in zip(self.entries, self._terms, strict=True):
            if shared := mass(own & wanted):
                bearing = max(shared / mass(own), _ASKED * shared / asked)
                if bearing >= least:
                    scored.append((weight(memory, now, cycle_days, bearing), memory))
        return [memory for _, memory in sorted(scored, key=lambda pair: -pair[0])]

    def drawn(
        self, draft: Draft, task: str, cues: Sequence[Cue], now: float, cycle_days: float
    ) -> tuple[list[Cue], list[str]]:
        """New cues for the facts that bear on the task or have been deleted, and the ids of the former."""
        present = {cue.text: cue.kind == FACT for cue in cues if cue.kind in (FACT, WITHDRAWN)}
        lines = set(map(line_of, self.entries))
        new = [
            Cue(draft.end, WITHDRAWN, line) for line, is_in in present.items() if is_in and line not in lines
        ]
        allowance, ids = (
            Allowance(min(draft.policy.memory.max_tokens, draft.room.size // 12), draft.count),
            [],
        )
        found = [m for m in self.search(task, now, cycle_days, _BEARING) if m.type == "fact"]
        for memory in _from_elsewhere(found, draft.history):
            if not present.get(line := line_of(memory)) and allowance.take(line):
                new.append(Cue(draft.end, FACT, line))
                ids.append(memory.id)
        return new, ids


def _from_elsewhere(memories: list[Memory], history: Sequence[Message]) -> list[Memory]:
    handles = {message.handle for message in history} if any(memory.source for memory in memories) else set()
    return [memory for memory in memories if memory.source not in handles]


class ScopeCache:
    """Reads scopes, and keeps each until it changes."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._known: LRU[tuple[str, str], Contents] = LRU(SCOPE_BYTES)

    def contents(self, caller: str, name: str) -> Contents:
        if self._store is None:
            return Contents()
        known = self._known.get((caller, name))
        # While the store fails, the anchors that it last gave still hold.
        with suppress(StoreError), self._store.scope(caller, name) as scope:
            version = scope.version()
            if known is None or known.version != version:
                known = Contents(scope.entries(), version)
                self._known.put((caller, name), known, _ENTRY_BYTES * (1 + len(known.entries)))
        return known or Contents()


def promotions(draft: Draft, start: int, author: str, now: float) -> Iterator[Memory]:
    """What the user has said since `start` that the policy keeps. Nothing of a model's or a tool's ever is."""
    by = f"the user of {author}" if author else "the user"
    for position in range(start, draft.end):
        message = draft.history[position]
        # A longer message is mostly pasted, or a client's template.
        if draft.label(position).voice is not Voice.HUMAN or len(words_of(draft, position)) > MAX_CHARACTERS:
            continue
        for statement, quote in stated_by_user(draft, position):
            is_rule = statement.kind == "rule"
            wanted = ("rules" if is_rule else "facts") in draft.policy.memory.promote
            if wanted and quote.isprintable() and (is_rule or not _SECRET.search(statement.label)):
                yield Memory("anchor" if is_rule else "fact", quote, by, now, now, source=message.handle)


def promote(scope: Scope, memories: Sequence[Memory]) -> None:
    """Each replaces what it contradicts among the earlier promotions. What was written by hand stays."""
    for memory in memories:
        new = _statement(memory)
        stale = (
            m.id
            for m in scope.entries()
            if m.source and new and (old := _statement(m)) and supersedes(new, old)
        )
        scope.delete(list(stale))
        try:
            scope.add(memory)
        except MemoryFull:
            continue


def _statement(memory: Memory) -> Statement | None:
    return statement_in(memory.text, is_rule=memory.type == "anchor")


def tidy(store: Store, now: float, cycle_days: float) -> None:
    for caller, name in store.scopes():
        with store.scope(caller, name, writing=True) as scope:
            _tidy(scope, now, cycle_days)


def _tidy(scope: Scope, now: float, cycle_days: float) -> None:
    """Merge entries that differ only in case, spacing or the final stop, and expire facts that have faded."""
    first: dict[tuple[str, str], Memory] = {}
    for memory in scope.entries():
        kept = first.setdefault((memory.type, " ".join(memory.text.casefold().split()).rstrip(".!")), memory)
        if kept is not memory:
            scope.use([kept.id], memory.used, memory.uses)
            scope.delete([memory.id])
    cycle = cycle_days * _DAY
    faded = (
        m
        for m in scope.entries()
        if m.type == "fact" and decay(_PUBLISHED, max(0, now - m.used) / cycle) <= _PUBLISHED.decay_floor
    )
    scope.delete([memory.id for memory in faded])
