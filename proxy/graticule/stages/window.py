"""Shares out the room at a collection, and decides which exchanges stay."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from graticule.core.budget import fair_share
from graticule.core.conversation import Role, Tier, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Allow, Carry, Edit, Evict, Warn
from graticule.stages.classify import Requests
from graticule.stages.ledger import Ledger
from graticule.stages.sources import action_behind, tool_settings, unread_cap
from graticule.stages.supplements import Supplements
from graticule.stages.tenure import Quotes, standing_rules
from graticule.stages.usage import Usage

SIGNATURE_TOKENS = 70
_DIGEST_FRAME = 170
"""The digest's own words: its first marker, its headings and its frames."""
_WORKING_ROOM = 0.15
"""The share of the room that a collection leaves free if it possibly can."""
_GATHERED_SHARE, _MOST_GATHERED = 0.75, 2
"""Of the free room, for files that were read just before the newest. Cutting them has them read again."""
_PLACED = 2
"""How many of the latest system messages keep their exchange, and so their place among the roles."""
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, slots=True)
class Plan:
    """Tokens for the parts of the digest."""

    quotes: int = 0
    evidence: int = 0
    capacity: int = 0
    """What `evidence` would be but for an outsize exchange, which must not shrink the memory."""


def choose_window(draft: Draft) -> Iterator[Edit]:
    yield from _drop_outdated(draft)
    yield from _Window(draft).choose()


def _drop_outdated(draft: Draft) -> Iterator[Edit]:
    """System text that outlived its exchange leaves once it is said again.

    Where such text crowds the room, a counter or a clock with other digits counts as the same.
    """
    system = [p for p in draft.visible() if draft.history[p].role is Role.SYSTEM]
    crowded = sum(draft.history[p].tokens for p in system) > draft.room.size // 4

    def gist(position: int) -> str | bytes:
        message = draft.history[position]
        return _DIGITS.sub("", message.text) if crowded and message.text else message.key

    latest = {gist(position): position for position in system}
    for position in system:
        if latest[gist(position)] != position and draft.item(position).exchange not in draft.view.entries:
            yield Evict(position, "a later system message says the same", outdated=True)


class _Window:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.room = draft.room
        exchanges = [e for e in draft.exchanges() if any(self._is_spoken(p) for p in e)]
        self.opening = [e[0] for e in exchanges if draft.item(e[0]).turn == 0]
        later = exchanges[len(self.opening) :]
        self.newest = [p for e in later if e[0] >= draft.view.newest for p in e if self._is_spoken(p)]
        self.older = [e for e in later if e[0] < draft.view.newest]
        self.wanted, self.needed = draft.carried(Quotes).demand(draft)
        system = [p for p in draft.visible() if not self._is_spoken(p)]
        lasting = {draft.history[p].key: p for p in system if not draft.history[p].passing}
        self.placed = sorted(lasting.values())[-_PLACED:]
        self.loop_opening = self._loop_opening() if draft.policy.select.loop_opening else None
        self.held = (
            sum(draft.history[p].tokens for p in system)
            + draft.count(standing_rules(draft))
            + min(_DIGEST_FRAME, self.room.size // 3)
        )
        self.held += draft.carried(Supplements).tokens
        self.documents = 0

    @property
    def limit(self) -> int:
        return self.room.stretched(self.documents)

    def choose(self) -> Iterator[Edit]:
        draft, policy = self.draft, self.draft.policy
        yield from self._fit_opening()
        yield from self._fit_newest()
        # A late result takes its call with it.
        self.older = [exchange for exchange in self.older if self._is_in_view(exchange)]
        raw = self._cost(p for p in self.newest if p in draft.view.entries)
        raw -= self._hold_documents(self.newest)
        yield from self._expire()
        held = self._hold(raw)

        free = max(0, int(self.limit * policy.fill) - self.held - self.wanted)
        kept = int(free * policy.keep)
        widened = policy.select.raw_share * (1 + policy.select.widen * draft.carried(Ledger).rereads)
        capacity = int(kept * (1 - min(1, widened))) if policy.select.enabled else 0
        allowance = kept - capacity if draft.full else int(free * (1 - _WORKING_ROOM)) - capacity
        # Were older exchanges to stay without the newest, the model would take them for the present.
        closed = any(position not in draft.view.entries for position in self.newest)
        gathered = self._reads_in_a_row() if policy.select.enabled else 0
        for age, exchange in enumerate(reversed(self.older), start=2):
            if exchange[0] in held:
                continue
            within = max(allowance, kept * 2 // 3) if age <= policy.select.min_turns else allowance
            within = max(within, int(free * _GATHERED_SHARE)) if age <= gathered else within
            closed = closed or raw + self._cost(exchange) > within
            if closed:
                yield from self._evict(exchange, "older than the raw window")
            else:
                raw += self._cost(exchange)

        left = self.limit - self.held - raw
        quotes = max(0, min(self.wanted, left))
        capacity = max(capacity, kept - raw) if policy.select.enabled and draft.full else capacity
        # An outsize newest exchange is paid for out of the digest, down to half of it.
        evidence = capacity - min(capacity // 2, max(0, raw - allowance))
        evidence = min(evidence, left - quotes - int(self.room.size * _WORKING_ROOM / 2))
        yield Carry(Plan(quotes, max(0, evidence), capacity))

    def _reads_in_a_row(self) -> int:
        """How many of the last exchanges only read files, for a step that is still to come."""
        count = 0
        for exchange in (self.newest, *reversed(self.older[-_MOST_GATHERED:])):
            actions = [action for p in exchange if (action := action_behind(self.draft, p))]
            if not actions or not all(action.reads and not action.changes for action in actions):
                break
            count += 1
        return count

    def _is_spoken(self, position: int) -> bool:
        return self.draft.history[position].role is not Role.SYSTEM

    def _is_in_view(self, exchange: list[int]) -> bool:
        return all(position in self.draft.view.entries for position in exchange)

    def _size(self, position: int) -> int:
        entry, allow = self.draft.view.entries[position], self.draft.allowances.get(position)
        return min(entry.tokens, allow.tokens) if allow else entry.tokens

    def _cost(self, positions: Iterable[int]) -> int:
        return sum(self._size(p) for p in positions if self._is_spoken(p))

    def _hold_documents(self, positions: list[int]) -> int:
        """Move whole documents from the raw window's account to the stretched budget's."""
        whole = (p for p in positions if p not in self.draft.allowances and self.draft.is_whole(p))
        tokens = sum(map(self.draft.document_tokens, whole))
        self.documents += tokens
        self.held += tokens
        return tokens

    def _fit_opening(self) -> Iterator[Edit]:
        """The task stays whole unless it leaves no room to work in."""
        draft, size, reach = self.draft, self._cost(self.opening), self.room.ceiling - self.held
        if draft.turn == 0:
            too_large, allowance = size > reach, (self.room.size - self.held) * 3 // 4
        else:
            unread = self._cost(self.newest)
            crowds_out = size + unread + self.needed > reach and unread < size
            allowance = (self.room.size - self.held) // 2
            too_large = size > reach * (1 - _WORKING_ROOM) or (crowds_out and size > allowance)
        if too_large:
            for position in self.opening[1:-1]:
                if size > allowance:
                    size -= self._size(position)
                    yield Evict(position, "the opening messages do not all fit")
            self.opening = [p for p in self.opening if p in draft.view.entries]
            yield from self._share(self.opening, allowance)
            self.wanted, self.needed = draft.carried(Quotes).demand(draft)
        documents = self._hold_documents(self.opening)
        self.held += self._cost(self.opening) - documents

    def _fit_newest(self) -> Iterator[Edit]:
        """Unread output is cut only when it cannot fit, and then far enough to leave working room."""
        draft = self.draft
        for position in self.newest:
            if 0 < (cap := unread_cap(draft, position)) < self._size(position):
                yield Allow(position, cap, "over `unread_tokens`")
        documents = sum(map(draft.document_tokens, self.newest))
        if self._cost(self.newest) + self.held + self.needed <= self.room.stretched(
            self.documents + documents
        ):
            return
        replies = [p for p in self.newest if draft.history[p].role is not Role.ASSISTANT]
        spoken = self._cost(self.newest) - self._cost(replies)
        least = sum(min(SIGNATURE_TOKENS, self._size(p)) for p in replies)
        room = self.limit - self.held - self.needed
        if spoken + least <= room:
            yield from self._share(replies, max(least, (room - spoken) // 2))
            return
        yield from self._share(replies, max(0, room) // 3)
        for position in self.newest:
            if position in draft.view.entries:
                yield Evict(position, "too large to stay, even with its output cut")
        yield Warn("the newest exchange did not fit, and moved into the digest")

    def _share(self, positions: list[int], allowance: int) -> Iterator[Edit]:
        cap = fair_share([self._size(p) for p in positions], allowance)
        for position in positions:
            if self._size(position) > cap:
                yield Allow(position, cap, "too large to fit whole")
                if self.draft.label(position).voice is Voice.HUMAN:
                    yield Warn(f"the user's message {self.draft.history[position].handle} was excerpted")

    def _expire(self) -> Iterator[Edit]:
        draft, policy = self.draft, self.draft.policy
        usage, ledger = draft.carried(Usage), draft.carried(Ledger)
        for position in (p for exchange in self.older for p in exchange):
            label, settings = draft.label(position), tool_settings(draft, position)
            if label.voice is not Voice.OUTPUT or label.pinned or self._size(position) < 2 * SIGNATURE_TOKENS:
                continue
            used = usage.last_use(draft, position)
            if used is not None and label.tier is Tier.EPHEMERAL:
                yield replace(label, tier=Tier.WORKING, why="output that is in use")
            idle = draft.turn - (used or draft.item(position).turn)
            newer = ledger.superseded_by(draft, position) if policy.simplify.aggregate else None
            if newer is not None and newer in draft.view.entries:
                yield Allow(position, SIGNATURE_TOKENS, f"superseded at turn {draft.item(newer).turn}")
            elif policy.project.enabled and idle >= (settings.ttl or policy.select.ttl):
                extract = (settings.expired or policy.project.expired) == "extract"
                tokens = SIGNATURE_TOKENS + extract * policy.project.extract_tokens
                if 1.5 * tokens < self._size(position):
                    yield Allow(position, tokens, f"unused for {idle} turn{'s' * (idle > 1)}")
            if position not in draft.allowances and (cap := unread_cap(draft, position)) > 0:
                yield Allow(position, cap, "over `unread_tokens`")

    def _hold(self, raw: int) -> set[int]:
        """The older exchanges that stay whatever their age, as far as they leave room to work in."""
        held = set()
        claims = [(claim, e) for e in self.older if (claim := max(map(self._claim, e)))]
        for _, exchange in sorted(claims, reverse=True):
            cost, documents = self._cost(exchange), sum(map(self.draft.document_tokens, exchange))
            reserve = max(raw + self.needed, int(self.room.size * (1 + _WORKING_ROOM) / 3))
            if self.held + cost + reserve <= self.room.stretched(self.documents + documents):
                held.add(exchange[0])
                self.held += cost
                self.documents += documents
        return held

    def _claim(self, position: int) -> int:
        draft, message = self.draft, self.draft.history[position]
        if draft.label(position).pinned or position == self.loop_opening:
            return 4
        if position == draft.carried(Requests).latest:
            unquotable = message.attachments or message.tokens > self.wanted // 2 + SIGNATURE_TOKENS
            return 3 if unquotable and message.tokens > SIGNATURE_TOKENS else 0
        if draft.document_tokens(position):
            return 2
        return int(position in self.placed)

    def _loop_opening(self) -> int | None:
        """The model's first message since the user last spoke, if it holds signed thinking."""
        start = (self.draft.carried(Requests).latest or 0) + 1
        replies = (p for p in range(start, self.draft.end) if self.draft.history[p].role is Role.ASSISTANT)
        first = next(replies, None)
        return first if first is not None and self.draft.history[first].signed_tokens else None

    def _evict(self, exchange: list[int], why: str) -> Iterator[Edit]:
        yield Evict(exchange[0], why)
        for position in exchange:
            if self.draft.label(position).pinned and position not in self.draft.view.entries:
                yield Warn(f"the pinned message {self.draft.history[position].handle} did not fit whole")
