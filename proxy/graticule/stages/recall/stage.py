"""Recall: brings archived text back, as a note, when a new message concerns it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from graticule.core.conversation import Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import FRAME_TOKENS, framed, mark
from graticule.distill.excerpt import best, excerpt
from graticule.stages.recall.dates import last_date, opening_date
from graticule.stages.recall.matches import Matches, for_human, for_model
from graticule.stages.simplify.captions import caption, captioned_by
from graticule.stages.simplify.reading import reading_of
from graticule.stages.state import state_of

_FRAME_TOKENS = FRAME_TOKENS + 15
"""With the marker above the frame."""
_SHORT = 150
"""A message this short comes back whole."""
_SPEAKERS = {Voice.HUMAN: "the user", Voice.MODEL: "you"}


def recall(draft: Draft) -> Iterator[Edit]:
    collected = draft.view.collections or draft.collecting
    if not draft.policy.recall.enabled or not collected or draft.note_host() is None:
        return
    said = [p for p in draft.arrived if draft.label(p).voice is Voice.HUMAN]
    if matches := for_human(draft, said[-1]) if said else for_model(draft):
        spare = draft.spare - JOINT
        # A note that overflows the view brings on a collection, after which it is written again.
        overflows = matches.urgent and not draft.collecting and spare < matches.tokens * 0.7
        yield from _note(draft, matches, matches.tokens if overflows else min(matches.tokens, spare))


class _Block(NamedTuple):
    heading: str
    text: str
    is_remark: bool = False
    """Whether it is all of a spoken message. That needs no handle, so remarks in a row share a heading."""


def _note(draft: Draft, matches: Matches, allowance: int) -> Iterator[Edit]:
    shown = state_of(draft).shown
    left, blocks, added = allowance - _FRAME_TOKENS, dict[int, _Block](), set[tuple[int, int]]()
    for position, worth in matches.sources:
        if left < 20:
            break
        reading = reading_of(draft, position)
        date = _date(draft, position)
        heading = caption(draft, position, date)
        # One long source must leave room for the next.
        share = left * 0.9 if len(matches.sources) == 1 else min(left, max(allowance / 2, _SHORT))
        room = int(share) - draft.count(heading)
        is_short = draft.history[position].tokens <= min(room, max(_SHORT, allowance // 4))
        if is_short and (matches.whole or any(map(worth, reading.passages))):
            picked = set(range(len(reading.passages)))
        else:
            picked = best(reading, room, worth)
        picked = {i for i in picked if captioned_by(draft, position, reading.passages[i]) not in blocks}
        if all((position, index) in shown for index in picked):
            continue
        block = _Block(heading, excerpt(reading, picked))
        if matches.whole and is_short and (speaker := _speaker(draft, position)):
            when = ", ".join(filter(None, (f"turn {draft.item(position).turn}", date)))
            block = _Block(f"[{when}]", f"{speaker}: {block.text}", is_remark=True)
        if (tokens := _cost(draft, blocks, position, block)) <= left:
            left, blocks[position] = left - tokens, block
            added.update((position, index) for index in picked)
    if blocks:
        turns = ", ".join(str(turn) for turn in sorted({draft.item(p).turn for p in blocks}))
        yield Note(
            f"{mark(f'archived text that {matches.why}')}\n{framed(_joined(draft, blocks))}",
            f"brings back text of turn {turns}",
        )
        yield Carry(replace(state_of(draft), shown=shown | added))


def _speaker(draft: Draft, position: int) -> str:
    """Who wrote this message, if it holds nothing but words."""
    message = draft.history[position]
    return "" if message.calls or message.attachments else _SPEAKERS.get(draft.label(position).voice, "")


def _continues(draft: Draft, blocks: Mapping[int, _Block], position: int) -> bool:
    """Whether the block at this position stands under the heading of the one before it."""
    pair = (blocks.get(position - 1), blocks.get(position))
    return all(block and block.is_remark for block in pair) and not opening_date(draft, position)


def _cost(draft: Draft, blocks: Mapping[int, _Block], position: int, block: _Block) -> int:
    """The tokens that a block adds, less those of a heading that it makes needless."""
    after = {**blocks, position: block}
    tokens = draft.count(block.text) + 1
    if not _continues(draft, after, position):
        tokens += draft.count(block.heading) + 1
    if _continues(draft, after, position + 1):
        tokens -= draft.count(after[position + 1].heading) + 1
    return tokens


def _joined(draft: Draft, blocks: Mapping[int, _Block]) -> str:
    lines = []
    for position, block in sorted(blocks.items()):
        if not _continues(draft, blocks, position):
            lines += ["", block.heading]
        lines.append(block.text)
    return "\n".join(lines[1:])


def _date(draft: Draft, position: int) -> str:
    date = last_date(draft, position)
    return f"last date given {date}" if date and not opening_date(draft, position) else date
