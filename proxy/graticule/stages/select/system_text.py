"""When system text in the middle of a history may leave. As a rule it outlives its exchange."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Set
from itertools import pairwise

from graticule.core.budget import Allowance
from graticule.core.conversation import Role
from graticule.core.draft import Draft
from graticule.core.edits import Edit, Evict, Warn
from graticule.stages.classify.rules import FIRM, scored_sentences

_DIGITS = re.compile(r"\d+")
_FEW = 8
"""So many are a client's instructions. More are a stream of notices."""
_STREAM_SHARE, _MOST_SHARE = 0.12, 0.6


def drop_outdated(draft: Draft) -> Iterator[Edit]:
    """System text that outlived its exchange leaves once it is said again.

    Where such text crowds the room, a counter or a clock with other digits counts as the same.
    """
    system = [p for p in draft.visible() if draft.history[p].role is Role.SYSTEM]
    crowded = sum(draft.history[p].tokens for p in system) > draft.room.size // 4

    def gist(position: int) -> Hashable:
        message = draft.history[position]
        return _DIGITS.sub("", message.text) if crowded and message.text else message.topic

    latest = {gist(position): position for position in system}
    for position in system:
        if latest[gist(position)] != position and draft.item(position).exchange not in draft.view.entries:
            yield Evict(position, "a later system message says the same", outdated=True)
    # The opening ones never leave, so of a repeat with nothing said between, it is the copy that goes.
    for earlier, position in pairwise(p for p in system if p in draft.view.entries):
        is_copy = draft.history[earlier].key == draft.history[position].key and not draft.item(earlier).turn
        if is_copy and draft.item(position).exchange not in draft.view.entries:
            yield Evict(position, "an opening system message says the same", outdated=True)


def aged_system_text(draft: Draft) -> set[int]:
    """What leaves with its exchange, since there is too much of it. Rules, and the unusual, stay longest."""
    history = draft.history
    # One with attachments is a setting, and no text.
    said = [
        p
        for p in draft.visible()
        if history[p].role is Role.SYSTEM and draft.item(p).turn and not history[p].attachments
    ]
    share = _STREAM_SHARE if len(said) > _FEW else _MOST_SHARE
    allowance = Allowance(int(draft.room.size * share), draft.count)
    if sum(history[p].tokens for p in said) <= allowance.left:
        return set()
    openings = {p: " ".join(_DIGITS.sub("", history[p].text[:60]).split()[:2]) for p in said}
    alike = Counter(openings.values())
    ranked = sorted(
        said, key=lambda p: (p == said[-1], alike[openings[p]] <= 2, _is_rule(draft, p), p), reverse=True
    )
    return {p for p in ranked if p < draft.view.newest and not allowance.spend(history[p].tokens)}


def drop_aged(draft: Draft, aged: Set[int]) -> Iterator[Edit]:
    gone = [
        p
        for p in sorted(aged)
        if p in draft.view.entries and draft.item(p).exchange not in draft.view.entries
    ]
    yield from (
        Evict(position, "older than the share for system text allows", outdated=True) for position in gone
    )
    if rules := [draft.history[p].handle for p in gone if _is_rule(draft, p)]:
        yield Warn(f"system text that reads like a rule had to leave ({', '.join(rules[:5])})")


def _is_rule(draft: Draft, position: int) -> bool:
    message = draft.history[position]
    return message.memo("is a rule", lambda: any(s.score >= FIRM for s in scored_sentences(message.text, ())))
