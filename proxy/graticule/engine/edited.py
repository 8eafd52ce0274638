"""Keeps the fold steady for a client that edits its history, so that its checkpoints and its digest last."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import count, pairwise, takewhile
from zlib import crc32

from msgspec import structs

from graticule import tokens
from graticule.core.budget import MIN_ROOM
from graticule.core.conversation import Message, Role
from graticule.core.draft import Draft
from graticule.core.fold import Chain, Cue
from graticule.core.policy import Policy
from graticule.core.view import View
from graticule.stages.simplify.stage import DOOMED, size_if_doomed
from graticule.store.records import JournalEntry, PolicySpan

Clock = tuple[int, int]
"""The position of a message, and which of its times of day this is."""
REACH = 128
"""How many messages from the end a client's edits are followed."""
_TIME_OF_DAY = re.compile(r"(?<![\d:])\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]\b)?")
_STAND_IN = "[time of day]"
_TIME_TOKENS = 16
"""No time of day takes more."""
_NOTE_PRICE = 6
_TAIL_SHARE, _LARGEST_TAIL_SHARE, _NOTES_SHARE = 0.5, 0.7, 0.15


def opening_of(history: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role is not Role.ASSISTANT, history))


def times_in(history: Sequence[Message]) -> dict[Clock, int]:
    """A checksum of each time of day in the opening."""
    return {
        (position, number): crc32(time.encode())
        for position, message in enumerate(opening_of(history))
        for number, time in enumerate(_TIME_OF_DAY.findall(message.text))
    }


def without_times(history: Sequence[Message], clocks: Collection[Clock]) -> list[Message]:
    """With stand-ins that are the same whatever these clocks show, and no smaller than the real messages."""
    messages = list(history)
    for position in {position for position, _ in clocks}:
        numbers = frozenset(number for own, number in clocks if own == position)
        messages[position] = history[position].memo(numbers, partial(_stand_in, history[position], numbers))
    return messages


def _stand_in(message: Message, numbers: frozenset[int]) -> Message:
    order = count()
    text = _TIME_OF_DAY.sub(lambda time: _STAND_IN if next(order) in numbers else time[0], message.text)
    text_tokens = tokens.count(text) + _TIME_TOKENS * len(numbers)
    size, last_part = message.tokens - message.text_tokens + text_tokens, min(message.last_part, len(text))
    key = sha256(ascii((message.role, text, size, message.documents)).encode()).digest()
    return replace(
        message, key=key, text=text, tokens=size, text_tokens=text_tokens, last_part=last_part, _memo={}
    )


def stands_for(view: View, folded: Chain, real: Chain) -> bool:
    """Whether the view forwards each stand-in's message whole and never names it, since the archive has none."""
    added = "".join([entry.suffix + entry.reminder for entry in view.entries.values()])
    for position, message in enumerate(opening_of(folded.history)):
        if message is not real.history[position]:
            entry, is_large_enough = (
                view.entries.get(position),
                message.tokens >= real.history[position].tokens,
            )
            if not (entry and entry.text is None and is_large_enough) or message.handle in added:
                return False
    return True


def clears_results(entry: JournalEntry | None, chain: Chain) -> bool:
    return entry is not None and entry.settled > max(0, len(chain.history) - REACH)


def with_small_notes(policy: Policy) -> Policy:
    """What follows a result that is yet to be cleared misses the cache on every turn, and so costs far more."""
    ghost_tokens = policy.recall.ghost_tokens // _NOTE_PRICE
    return structs.replace(policy, recall=structs.replace(policy.recall, ghost_tokens=ghost_tokens))


def with_room_at_settled(entry: JournalEntry, chain: Chain, draft: Draft) -> JournalEntry | None:
    """Terms that leave room at the last settled point for all that follows it, and so bring any collection forward.

    A digest of messages that the client is yet to clear would change with every request, and the cache miss.
    If those are too large, the oldest results among them are cut where they stand.
    """
    points = [point for point in chain.points if point > entry.settled]
    start = max((point for point in chain.points if point <= entry.settled), default=0)
    if not start:
        return None
    room, cues = draft.policy.fill * draft.room.size, list(entry.cues)
    reserved = sum(message.tokens for message in chain.history[start:])
    for first, point in pairwise([start, *points[:-1]]):
        cut = sum(chain.history[p].tokens - size_if_doomed(draft, p) for p in range(first, point))
        is_cut = (cue := Cue(point, DOOMED, "")) in cues
        if cut and (is_cut or reserved > _TAIL_SHARE * room):
            reserved -= cut
            cues += [] if is_cut else [cue]
    if reserved > _LARGEST_TAIL_SHARE * room:
        return None
    usual = [span for span in entry.spans if span.since <= start + 1][-1]
    less = int(reserved / draft.policy.fill + _NOTES_SHARE * room)
    spans = (
        *(span for span in entry.spans if span.since < start),
        PolicySpan(
            start, usual.policy, max(MIN_ROOM, usual.size - less), max(MIN_ROOM, usual.ceiling - less)
        ),
        PolicySpan(start + 1, usual.policy, usual.size, usual.ceiling),
        *(span for span in entry.spans if span.since > start + 1),
    )
    return structs.replace(entry, spans=spans, cues=tuple(cues))
