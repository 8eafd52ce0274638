"""Shares out the room at a collection, and decides which exchanges stay."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from graticule.core.budget import fair_share
from graticule.core.conversation import Role, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Allow, DigestBudget, Edit, Evict, Warn
from graticule.core.scratch import section_tokens
from graticule.stages.optional.brief import brief_shares
from graticule.stages.project.resolution import SIGNATURE_TOKENS, expire, size_of
from graticule.stages.select.open_work import open_demand
from graticule.stages.select.pictures import pictures
from graticule.stages.select.quotes import quote_demand
from graticule.stages.select.system_text import aged_system_text, drop_aged, drop_outdated
from graticule.stages.sources import action_behind, unread_cap
from graticule.stages.state import state_of

_DIGEST_FRAME = 170
"""The digest's own words: its first marker, its headings and its frames."""
_WORKING_ROOM = 0.15
"""The share of the room that a collection leaves free if it possibly can."""
_GATHERED_SHARE, _MOST_GATHERED = 0.75, 2
"""Of the free room, for files that were read just before the newest. Cutting them has them read again."""
_LITTLE_OPEN_WORK = 300
"""Tokens. What is more than this gets room of its own, and makes the next collection come sooner."""
_SMALL_ROOM, _DEEPER = 5000, 0.9
"""A few turns fill so many tokens again, and the cache breaks would cost more than the cuts save."""
_PLACED = 2
"""How many of the latest system messages keep their exchange, and so their place among the roles."""


class _Shares(NamedTuple):
    free: int
    """The room, less what is held and the user's words."""
    kept: int
    """What a collection keeps of that."""
    raw: int
    digest: int


def choose_window(draft: Draft) -> Iterator[Edit]:
    yield from drop_outdated(draft)
    yield from _Window(draft).choose()


def _latest_loads(draft: Draft) -> set[int]:
    """A deferred tool can be called only while a message that loads it is in the view, in its own form."""
    return set({name: p for p in draft.visible() for name in draft.history[p].loads}.values())


class _Window:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.room = draft.room
        self.aged = aged_system_text(draft)
        exchanges = [e for e in draft.exchanges() if any(self._is_spoken(p) for p in e)]
        self.opening = [e[0] for e in exchanges if draft.item(e[0]).turn == 0]
        later = exchanges[len(self.opening) :]
        self.newest = [p for e in later if e[0] >= draft.view.newest for p in e if self._is_spoken(p)]
        self.older = [e for e in later if e[0] < draft.view.newest]
        self.quotes = quote_demand(draft)
        system = [p for p in draft.visible() if not self._is_spoken(p) and p not in self.aged]
        lasting = {draft.history[p].topic: p for p in system if not draft.history[p].passing}
        self.placed = sorted(lasting.values())[-_PLACED:]
        self.open_work, self.pictures = open_demand(draft), pictures(draft)
        self.loads = _latest_loads(draft)
        self.loop_opening = self._loop_opening() if draft.policy.select.loop_opening else None
        self.held = (
            sum(draft.history[p].tokens for p in system)
            + draft.count("\n".join(draft.policy.rule_lines))
            + min(_DIGEST_FRAME, self.room.size // 3)
            + sum(section_tokens(section, draft.count) for section in draft.scratch.sections)
        )
        """Tokens that stay whatever the window is."""
        self.documents = 0

    @property
    def limit(self) -> int:
        return self.room.stretched(self.documents)

    def choose(self) -> Iterator[Edit]:
        draft = self.draft
        yield from self._fit_opening()
        yield from self._fit_newest()
        # A late result takes its call with it.
        self.older = [exchange for exchange in self.older if self._is_in_view(exchange)]
        raw = self._cost(p for p in self.newest if p in draft.view.entries)
        raw -= self._hold_documents(self.newest)
        yield from expire(draft, [position for exchange in self.older for position in exchange])
        held = self._hold(raw)

        shares = self._shares()
        gathered = self._reads_in_a_row() if draft.policy.select.enabled else 0
        # Were older exchanges to stay without the newest, the model would take them for the present.
        closed = any(position not in draft.view.entries for position in self.newest)
        for age, exchange in enumerate(reversed(self.older), start=2):
            if exchange[0] in held:
                continue
            reach = shares.raw
            if age <= draft.policy.select.min_turns:
                reach = max(reach, shares.kept * 2 // 3)
            if age <= gathered:
                reach = max(reach, int(shares.free * _GATHERED_SHARE))
            closed = closed or raw + self._cost(exchange) > reach
            if closed:
                yield from self._evict(exchange, "older than the raw window")
            else:
                raw += self._cost(exchange)
        yield from drop_aged(draft, self.aged)
        yield self._digest_budget(shares, raw)

    def _shares(self) -> _Shares:
        draft, policy = self.draft, self.draft.policy
        brief = state_of(draft).brief
        free = max(0, int(self.limit * policy.fill) - self.held - self.quotes.whole - self.open_work)
        keep = policy.keep * (_DEEPER if free < _SMALL_ROOM else 1)
        kept = int((free + brief.tokens) * keep)
        raw_share = policy.select.raw_share * (1 + policy.select.widen * state_of(draft).ledger.rereads)
        digest = int(kept * (1 - min(1, raw_share))) if policy.select.enabled else 0
        taken, saved = brief_shares(brief, digest)
        kept, digest = min(free, kept - taken), digest - taken - saved
        # A collection that comes by the clock has no need to cut deep.
        filled = kept if draft.full else int(free * (1 - _WORKING_ROOM))
        return _Shares(free, kept, filled - digest, digest)

    def _digest_budget(self, shares: _Shares, raw: int) -> DigestBudget:
        left = self.limit - self.held - raw
        # The user's rules and short messages come first, then open work, then their long messages.
        open_work = max(0, min(self.open_work, left - self.quotes.short))
        quotes = max(0, min(self.quotes.whole, left - open_work))
        capacity = shares.digest
        if self.draft.policy.select.enabled and self.draft.full:
            capacity = max(capacity, shares.kept - raw)  # It gets what the raw window did not use.
        overrun = max(0, raw - shares.raw)
        # Recent turns and a little open work may take up to half of the digest's room.
        borrowed = min(capacity // 2, overrun + min(open_work, _LITTLE_OPEN_WORK))
        most = left - quotes - open_work - int(self.room.size * _WORKING_ROOM / 2)
        return DigestBudget(quotes, open_work, max(0, min(capacity - borrowed, most)), capacity)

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

    def _cost(self, positions: Iterable[int]) -> int:
        return sum(size_of(self.draft, p) for p in positions if self._is_spoken(p) or p in self.aged)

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
            crowds_out = size + unread + self.quotes.rules > reach and unread < size
            allowance = (self.room.size - self.held) // 2
            too_large = size > reach * (1 - _WORKING_ROOM) or (crowds_out and size > allowance)
        if too_large:
            for position in self.opening[1:-1]:
                if size > allowance:
                    size -= size_of(self.draft, position)
                    yield Evict(position, "the opening messages do not all fit")
            self.opening = [p for p in self.opening if p in draft.view.entries]
            yield from self._share(self.opening, allowance)
            self.quotes = quote_demand(draft)
        documents = self._hold_documents(self.opening)
        self.held += self._cost(self.opening) - documents

    def _fit_newest(self) -> Iterator[Edit]:
        """Unread output is cut only when it cannot fit, and then far enough to leave working room."""
        draft = self.draft
        for position in self.newest:
            if 0 < (cap := unread_cap(draft, position)) < size_of(self.draft, position):
                yield Allow(position, cap, "over `unread_tokens`")
        documents = sum(map(draft.document_tokens, self.newest))
        if self._cost(self.newest) + self.held + self.quotes.rules <= self.room.stretched(
            self.documents + documents
        ):
            return
        replies = [p for p in self.newest if draft.history[p].role is not Role.ASSISTANT]
        spoken = self._cost(self.newest) - self._cost(replies)
        least = sum(min(SIGNATURE_TOKENS, size_of(self.draft, p)) for p in replies)
        room = self.limit - self.held - self.quotes.rules
        if spoken + least <= room:
            yield from self._share(replies, max(least, (room - spoken) // 2))
            return
        yield from self._share(replies, max(0, room) // 3)
        for position in self.newest:
            if position in draft.view.entries:
                yield Evict(position, "too large to stay, even with its output cut")
        yield Warn("the newest exchange did not fit, and moved into the digest")

    def _share(self, positions: list[int], allowance: int) -> Iterator[Edit]:
        cap = fair_share([size_of(self.draft, p) for p in positions], allowance)
        for position in positions:
            if size_of(self.draft, position) > cap:
                yield Allow(position, cap, "too large to fit whole")
                if self.draft.label(position).voice is Voice.HUMAN:
                    yield Warn(f"the user's message {self.draft.history[position].handle} was excerpted")

    def _hold(self, raw: int) -> set[int]:
        """The older exchanges that stay whatever their age, as far as they leave room to work in."""
        held = set()
        claims = [(claim, e) for e in self.older if (claim := max(map(self._claim, e)))]
        for _, exchange in sorted(claims, reverse=True):
            cost, documents = self._cost(exchange), sum(map(self.draft.document_tokens, exchange))
            reserve = max(raw + self.quotes.rules, int(self.room.size * (1 + _WORKING_ROOM) / 3))
            if self.held + cost + reserve <= self.room.stretched(self.documents + documents):
                held.add(exchange[0])
                self.held += cost
                self.documents += documents
        return held

    def _claim(self, position: int) -> int:
        draft, message = self.draft, self.draft.history[position]
        if draft.label(position).pinned or position == self.loop_opening or position in self.loads:
            return 4
        if position == state_of(draft).requests.latest:
            is_unquotable = message.attachments or message.tokens > self.quotes.whole // 2 + SIGNATURE_TOKENS
            return 3 if is_unquotable else 0
        if position in self.pictures:
            return 3
        if draft.document_tokens(position):
            return 2
        return int(position in self.placed)

    def _loop_opening(self) -> int | None:
        """The model's first message since the user last spoke, if it holds signed thinking."""
        start = (state_of(self.draft).requests.latest or 0) + 1
        replies = (p for p in range(start, self.draft.end) if self.draft.history[p].role is Role.ASSISTANT)
        first = next(replies, None)
        return first if first is not None and self.draft.history[first].signed_tokens else None

    def _evict(self, exchange: list[int], why: str) -> Iterator[Edit]:
        yield Evict(exchange[0], why)
        for position in exchange:
            if self.draft.label(position).pinned and position not in self.draft.view.entries:
                yield Warn(f"the pinned message {self.draft.history[position].handle} did not fit whole")
            elif position in self.loads or position in self.pictures:
                message = self.draft.history[position]
                yield Warn(
                    f"{'the loaded tools' if message.loads else 'the attachment'} in {message.handle} did not fit"
                )
