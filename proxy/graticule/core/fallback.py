"""The collection of last resort: drop the oldest exchanges, and clip what must stay.

It runs when a stage fails or leaves the view too large, so it uses nothing that can.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from graticule.core.budget import Allowance, fair_share
from graticule.core.conversation import MESSAGE_FRAMING, Role, Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Digest, Edit, Evict, Shorten, Warn
from graticule.core.marks import clipped, mark

_CLIPPED_TOKENS = 32
"""A marker and a few words: the least that a clipped message takes."""


def drop_oldest(draft: Draft) -> Iterator[Edit]:
    exchanges = draft.exchanges()
    opening = next((e for e in exchanges if _is_opening(draft, e[0])), None)
    newest = [e for e in exchanges if e[0] >= draft.view.newest and e is not opening]
    older = [e for e in exchanges if e[0] < draft.view.newest and e is not opening]
    is_cut = draft.spare < _rule_tokens(draft) or len(draft.visible()) < draft.end
    for exchange in older:
        if draft.view.tokens > draft.room.size // 2 and is_cut:
            yield Evict(exchange[0], "the oldest exchange")

    digest = _digest(draft, Allowance(draft.room.size // 4, draft.count))
    allowance = draft.room.size - draft.count(digest) - JOINT - MESSAGE_FRAMING
    if _least(draft) > allowance:
        yield from (Evict(exchange[0], "too large even when clipped") for exchange in newest)
        digest = _digest(draft, Allowance(draft.room.size // 4, draft.count))
        allowance = draft.room.size - draft.count(digest) - JOINT - MESSAGE_FRAMING
    if draft.view.tokens > allowance:
        yield from _clip(draft, allowance)
    if digest:
        yield Digest(digest, "marks any gap, and quotes the rules")
    if lost := len(draft.policy.rules) - len(_rules(draft)):
        yield Warn(f"{lost} of the {len(draft.policy.rules)} standing rules and anchors did not fit")


def _rule_tokens(draft: Draft) -> int:
    return sum(draft.count(rule.text) + _CLIPPED_TOKENS for rule in draft.policy.rules)


def _rules(draft: Draft) -> list[str]:
    """The first of the standing rules, as far as they fit in half the room."""
    rules = [f"Rule: {rule.text}" for rule in draft.policy.rules]
    return list(takewhile(Allowance(draft.room.size // 2, draft.count).take, rules))


def _is_opening(draft: Draft, position: int) -> bool:
    return draft.item(position).turn == 0 and draft.history[position].role is Role.USER


def _digest(draft: Draft, allowance: Allowance) -> str:
    """A marker, and what fits of the user's messages: rules first, then the newest."""
    rules = _rules(draft)
    gone = (p for p in range(draft.end) if p not in draft.view.entries)
    said = [p for p in gone if draft.label(p).voice is Voice.HUMAN]
    quoted = {}
    for position in sorted(said, key=lambda p: (p == said[-1], draft.label(p).rule, p), reverse=True):
        message, words = draft.history[position], draft.label(position).words
        if allowance.spend((message.text_tokens if words is None else draft.count(words)) + 8):
            quoted[position] = message.text if words is None else words
    lines = [f"The user said: {words}" for _, words in sorted(quoted.items())]
    if len(draft.visible()) == draft.end:
        return "\n".join([mark("standing rules"), *rules]) if rules else ""
    return "\n".join([mark("older turns were archived to fit the context budget"), *rules, *lines])


def _cuttable(draft: Draft) -> dict[int, int]:
    messages = ((p, draft.history[p]) for p in draft.visible() if not draft.history[p].sealed)
    return {p: m.text_tokens + m.attachment_tokens for p, m in messages if m.role in (Role.USER, Role.TOOL)}


def _least(draft: Draft) -> int:
    return draft.view.tokens - sum(max(0, size - _CLIPPED_TOKENS) for size in _cuttable(draft).values())


def _clip(draft: Draft, allowance: int) -> Iterator[Edit]:
    sizes = _cuttable(draft)
    cap = fair_share(list(sizes.values()), allowance - draft.view.tokens + sum(sizes.values()))
    for position, size in sizes.items():
        if size > cap:
            message = draft.history[position]
            yield Shorten(position, clipped(message.text, message.handle, cap, draft.count), "did not fit")
