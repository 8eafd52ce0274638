"""What the journal brings in from outside the history: facts from long-term memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note, Section
from graticule.core.marks import counted, framed, mark
from graticule.core.scratch import latest_within
from graticule.stages.state import state_of

FACT, WITHDRAWN = "fact", "withdrawn fact"
"""The kinds of cue."""
_KEPT = 50
_SHARE = 0.08


def take_in(draft: Draft) -> Iterator[Edit]:
    if draft.cued:
        state, withdrawn = state_of(draft), draft.cues(WITHDRAWN)
        facts = tuple(fact for fact in (*state.facts, *draft.cues(FACT)) if fact not in withdrawn)
        yield Carry(replace(state, facts=facts[-_KEPT:]))


def remembered(draft: Draft) -> Iterator[Edit]:
    heading, share = "From long-term memory", int(draft.room.size * _SHARE)
    yield Section(heading, latest_within(heading, state_of(draft).facts, share, draft.count))


def note_facts(draft: Draft) -> Iterator[Edit]:
    if facts := draft.cues(FACT):
        text = f"{mark('from long-term memory')}\n{framed(chr(10).join(facts))}"
        if not draft.collecting or draft.count(text) + JOINT <= draft.spare:
            yield Note(text, f"brings in {counted(len(facts), 'fact')} from long-term memory")
