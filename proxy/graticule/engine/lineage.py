"""Which conversation a request belongs to. Those that open alike are told apart where they diverge.

The journal notes which conversation has reached each point of a history, and whether it has gone on from
there. The first to go on keeps the id, and any other is a fork. Tool results do not count, since clients
clear old ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from graticule.core.conversation import Message, Role
from graticule.engine.journal import Lookup
from graticule.store.records import Record, Visit

_GAP = 32
"""How many replies back a conversation is looked for, when the request before this one is unknown."""
_ID_LENGTH = 12


class _Point(NamedTuple):
    """Where a request ended, as two keys of the journal."""

    exact: bytes
    reply: bytes
    """Without the user's words since the last reply, which a side request or a passing note changes."""


def trace(record: Record, history: Sequence[Message], lookup: Lookup) -> dict[bytes, Visit]:
    """Moves a record from the conversation of its opening to its own. Returns the entries for the journal."""
    trail = _Trail(history, record.conversation)
    own, before = trail.at(trail.replies), trail.at(max(0, trail.replies - 1))
    visits = lookup.entries(list({*own, *before}), Visit)
    if trail.replies <= 1:
        visits.setdefault(before.exact, Visit(record.conversation))
    here, there = _visit(own, visits), _visit(before, visits)

    if trail.replies and there and not there.went_on:
        record.conversation = there.conversation
        left = {key: Visit(there.conversation, went_on=True) for key in before if visits.get(key) == there}
        return left | dict.fromkeys(own, there)
    # A retry or a side request. But after a first reply, other words are another chat with the same greeting.
    if here and not here.went_on and (own.exact in visits or trail.replies > 1):
        record.conversation = here.conversation
        if not trail.replies:
            return {}
    elif taken := here or there:
        record.conversation = sha256(own.exact + taken.conversation.encode()).hexdigest()[:_ID_LENGTH]
        record.forked_from = taken.conversation if trail.replies else None
    else:
        earlier = [trail.at(n).reply for n in (*range(trail.replies - 2, 0, -1)[:_GAP], 0)]
        found = lookup.entries(earlier, Visit)
        known = (found[key].conversation for key in earlier if key in found)
        record.conversation = next(known, record.conversation)
    return {key: Visit(record.conversation) for key in own if key == own.exact or key not in visits}


def _visit(point: _Point, visits: Mapping[bytes, Visit]) -> Visit | None:
    """A conversation may have gone on from this reply by other words."""
    exact, reply = visits.get(point.exact), visits.get(point.reply)
    if exact and not (reply and reply.went_on and reply.conversation == exact.conversation):
        return exact
    return reply


class _Trail:
    """What the user and the model have said."""

    def __init__(self, history: Sequence[Message], opening: str) -> None:
        assistant, user, was_reply = Role.ASSISTANT, Role.USER, False
        self._keys = [f"visit {opening}".encode()]
        self._starts, self._ends = list[int](), list[int]()
        """Of each reply, among the keys. A reply may be several messages."""
        for message in history:
            if (is_reply := message.role is assistant) != was_reply:
                (self._starts if is_reply else self._ends).append(len(self._keys))
            if (was_reply := is_reply) or message.role is user:
                self._keys.append(message.key)
        if history and history[0].role is assistant:
            del self._starts[0], self._ends[:1]
        self.replies = len(self._starts)
        self._starts.append(len(self._keys))
        self._ends.append(len(self._keys))

    def at(self, replies: int) -> _Point:
        """Where the request that held this many replies ended."""
        end = self._starts[replies]
        reply = self._ends[replies - 1] if replies else end
        running = sha256(b"".join(self._keys[:reply]))
        loose = running.digest()
        running.update(b"".join(self._keys[reply:end]))
        return _Point(running.digest(), loose)
