"""The resolution of a message that stays in the view: when an output is distilled, and how far."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from graticule.core.conversation import Tier, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Allow, Edit, Project, Resolution
from graticule.core.marks import counted
from graticule.distill.excerpt import best
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import tool_settings, unread_cap
from graticule.stages.state import state_of

SIGNATURE_TOKENS = 70


def size_of(draft: Draft, position: int) -> int:
    """What a visible message will take once it is cut to its allowance."""
    entry, allow = draft.view.entries[position], draft.allowances.get(position)
    return min(entry.tokens, allow.tokens) if allow else entry.tokens


def expire(draft: Draft, older: Iterable[int]) -> Iterator[Edit]:
    """Select asks for this before it sizes the window, in which an expired output takes less room."""
    policy, state = draft.policy, state_of(draft)
    for position in older:
        label, settings, size = (
            draft.label(position),
            tool_settings(draft, position),
            size_of(draft, position),
        )
        if label.voice is not Voice.OUTPUT or label.pinned or size < 2 * SIGNATURE_TOKENS:
            continue
        used = state.usage.last_use(draft, position)
        if used is not None and label.tier is Tier.EPHEMERAL:
            yield replace(label, tier=Tier.WORKING, why="output that is in use")
        idle = draft.turn - (used or draft.item(position).turn)
        newer = state.ledger.superseded_by(draft, position) if policy.simplify.aggregate else None
        if newer is not None and newer in draft.view.entries:
            yield Allow(position, SIGNATURE_TOKENS, f"superseded at turn {draft.item(newer).turn}")
        elif policy.project.enabled and idle >= (settings.ttl or policy.select.ttl):
            tokens = SIGNATURE_TOKENS
            if (settings.expired or policy.project.expired) == "extract":
                tokens += policy.project.extract_tokens
            if 1.5 * tokens < size:
                yield Allow(position, tokens, f"unused for {counted(idle, 'turn')}")
        if position not in draft.allowances and (cap := unread_cap(draft, position)) > 0:
            yield Allow(position, cap, "over `unread_tokens`")


def projected(draft: Draft, allow: Allow) -> Project:
    reading = reading_of(draft, allow.position)
    if allow.tokens <= SIGNATURE_TOKENS:
        return Project(allow.position, Resolution.SIGNATURE, allow.why, tuple(reading.verdict))
    passages = best(reading, allow.tokens - SIGNATURE_TOKENS)
    return Project(allow.position, Resolution.EXTRACT, allow.why, tuple(passages))
