"""Recall: brings archived text back, as a note, when a new message concerns it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.core.conversation import Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import framed, mark
from graticule.distill.excerpt import best, excerpt
from graticule.stages.captions import caption, captioned_by
from graticule.stages.leads import Leads, for_human, for_model
from graticule.stages.project import Shown
from graticule.stages.sources import OUTPUTS, reading_of

_DATE = re.compile(
    r"\d{4}[-/年]\d\d?[-/月]\d\d?|\d\d? [A-Z][a-z]{2,8},? \d{4}|[A-Z][a-z]{2,8} \d\d?(?:st|nd|rd|th)?,? \d{4}"
)
_YEAR = re.compile(r"\d{4}")
"""Far quicker to look for."""
_DATE_REACH = 60
_FRAME_TOKENS = 55
_SHORT = 150
"""A message this short comes back whole."""


def recall(draft: Draft) -> Iterator[Edit]:
    collected = draft.view.collections or draft.collecting
    if not draft.policy.recall.enabled or not collected or draft.note_host() is None:
        return
    said = [p for p in draft.arrived if draft.label(p).voice is Voice.HUMAN]
    if leads := for_human(draft, said[-1]) if said else for_model(draft):
        spare = draft.spare - JOINT
        # A note that overflows the view brings on a collection, after which it is written again.
        overflows = leads.urgent and not draft.collecting and spare < leads.tokens * 0.7
        yield from _note(draft, leads, leads.tokens if overflows else min(leads.tokens, spare))


def _note(draft: Draft, leads: Leads, allowance: int) -> Iterator[Edit]:
    shown = draft.carried(Shown).passages
    left, blocks, added = allowance - _FRAME_TOKENS, {}, set[tuple[int, int]]()
    for position, worth in leads.sources:
        if left < 20:
            break
        reading = reading_of(draft, position)
        heading = caption(draft, position, _date(draft, position))
        # One long source must leave room for the next.
        share = left * 0.9 if len(leads.sources) == 1 else min(left, max(allowance / 2, _SHORT))
        room = int(share) - draft.count(heading)
        if draft.history[position].tokens <= min(room, max(_SHORT, allowance // 4)):
            picked = set(range(len(reading.passages)))
        else:
            picked = best(reading, room, worth)
        picked = {i for i in picked if captioned_by(draft, position, reading.passages[i]) not in blocks}
        if all((position, index) in shown for index in picked):
            continue
        block = f"{heading}\n{excerpt(reading, picked)}"
        if (tokens := draft.count(block) + 1) <= left:
            left, blocks[position] = left - tokens, block
            added.update((position, index) for index in picked)
    if blocks:
        body = framed("\n\n".join(block for _, block in sorted(blocks.items())))
        turns = ", ".join(str(turn) for turn in sorted({draft.item(p).turn for p in blocks}))
        yield Note(f"{mark(f'archived text that {leads.why}')}\n{body}", f"brings back text of turn {turns}")
        yield Carry(Shown(shown | added))


def _date(draft: Draft, position: int) -> str:
    """The date that opens this message or one shortly before it, as chat logs give them."""
    for earlier in range(position, max(-1, position - _DATE_REACH), -1):
        spoken = draft.label(earlier).voice not in OUTPUTS
        if spoken and (found := _opening_date(draft.history[earlier].text[:70])):
            return found if earlier == position else f"last date given {found}"
    return ""


def _opening_date(text: str) -> str:
    found = _YEAR.search(text) and _DATE.search(text)
    return found[0] if found else ""
