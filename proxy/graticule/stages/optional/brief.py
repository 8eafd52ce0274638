"""The brief: a handoff that a model wrote, which stands in the digest beside what is quoted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from graticule.core.brief import BRIEF, Brief
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Section, Warn
from graticule.stages.state import state_of

SHARE = 0.15
"""Of the room, at most, when it is asked for."""


def take_brief(draft: Draft) -> Iterator[Edit]:
    """It waits for the next collection, since nothing may change in between."""
    for cue in draft.cues(BRIEF):
        yield Carry(replace(state_of(draft), brief=Brief.of_cue(cue)))


def show_brief(draft: Draft) -> Iterator[Edit]:
    """Never as a trusted section: its writer had read tool output."""
    state = state_of(draft)
    if not (brief := state.brief).text:
        return
    tokens = draft.count(brief.text)
    if draft.policy.brief.enabled and tokens <= 2 * SHARE * draft.room.size:
        yield Carry(replace(state, brief=brief._replace(tokens=tokens, is_fresh=has_new_brief(draft))))
        heading = f"The model's summary up to turn {brief.turn}; where they differ, quotations hold"
        yield Section(heading, brief.text.splitlines())
        return
    yield Carry(replace(state, brief=Brief()))
    if draft.policy.brief.enabled:
        yield Warn("the brief was left out, since the room has shrunk")


def brief_shares(brief: Brief, digest: int) -> tuple[int, int]:
    """Of the digest's room, what the brief takes, and what it saves for recent turns.

    It says in few words what the account says in many, but an old one says nothing of what has left since.
    """
    taken = min(brief.tokens, digest // 2)
    return taken, min(2 * brief.tokens, (digest - taken) // 3) if brief.is_fresh else 0


def has_new_brief(draft: Draft) -> bool:
    """Whether one has been written since the last collection."""
    return state_of(draft).brief.turn > draft.view.collected_turn
