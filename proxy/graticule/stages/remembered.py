"""What the journal brings in from outside the history: facts from long-term memory, and summaries."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import framed, mark
from graticule.stages.supplements import supplement

FACT, WITHDRAWN, SUMMARY = "fact", "withdrawn fact", "summary"
"""The kinds of cue."""
_KEPT = 50
_SHARE = 0.08


@dataclass(frozen=True)
class Remembered:
    facts: tuple[str, ...] = ()
    summaries: tuple[str, ...] = ()


def take_in(draft: Draft) -> Iterator[Edit]:
    if draft.cued:
        known, withdrawn = draft.carried(Remembered), draft.cues(WITHDRAWN)
        facts = [fact for fact in (*known.facts, *draft.cues(FACT)) if fact not in withdrawn]
        yield Carry(Remembered(tuple(facts[-_KEPT:]), (*known.summaries, *draft.cues(SUMMARY))[-_KEPT:]))


def remembered(draft: Draft) -> Iterator[Edit]:
    """At a collection. A summary waits for this, since nothing may change in between."""
    known, allowance = draft.carried(Remembered), int(draft.room.size * _SHARE)
    if Remembered in draft.view.carried:
        heading = "Summaries, written by a model; the originals are archived"
        yield supplement(draft, "From long-term memory", known.facts, allowance, trusted=False)
        yield supplement(draft, heading, known.summaries, 2 * allowance, trusted=False)


def note_facts(draft: Draft) -> Iterator[Edit]:
    if facts := draft.cues(FACT):
        text = f"{mark('from long-term memory')}\n{framed(chr(10).join(facts))}"
        if not draft.collecting or draft.count(text) + JOINT <= draft.spare:
            yield Note(text, f"brings in {len(facts)} fact{'s' * (len(facts) > 1)} from long-term memory")
