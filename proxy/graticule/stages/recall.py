"""Recall: brings archived text back, as a note, when a new message concerns it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from graticule.core.conversation import Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import framed, mark
from graticule.distill.excerpt import best, excerpt
from graticule.distill.reading import Passage
from graticule.distill.words import terms
from graticule.stages.captions import caption
from graticule.stages.gazetteer import Gazetteer
from graticule.stages.project import Shown
from graticule.stages.search import Index
from graticule.stages.sources import OUTPUTS, reading_of
from graticule.stages.tenure import Quotes
from graticule.stages.voices import own_words

_ASKS = re.compile(
    r"[?？؟]|吗|呢|ですか|\b(?:what|when|where|which|who|how|why|remind|recall|remember|tell me|earlier)\b",
    re.I,
)
_DATE = re.compile(
    r"\d{4}[-/年]\d\d?[-/月]\d\d?|\d\d? [A-Z][a-z]{2,8},? \d{4}|[A-Z][a-z]{2,8} \d\d?(?:st|nd|rd|th)?,? \d{4}"
)
_DATE_REACH = 60
_FRAME_TOKENS = 55
_NEIGHBOUR = 0.5
"""The part of its score that a message lends to the next: answers rarely repeat the question."""
_CUTOFF = 0.3

Worth = Callable[[Passage], float]


def recall(draft: Draft) -> Iterator[Edit]:
    settings = draft.policy.recall
    if not settings.enabled or not (draft.view.collections or draft.collecting) or draft.note_host() is None:
        return
    said = [p for p in draft.arrived if draft.label(p).voice is Voice.HUMAN]
    if said:
        text = own_words(draft.history[said[-1]].text)
        allowance = min(settings.max_tokens, int(settings.share * draft.room.size))
        asks = bool(_ASKS.search(text[-2000:]))
        # Only a question is worth a collection to make room for its answer.
        if draft.collecting or not asks:
            allowance = min(allowance if asks else allowance // 3, draft.spare - JOINT)
        yield from _note(draft, _matches(draft, text, asks=asks), allowance, "may bear on the last message")
    elif settings.ghost_tokens:
        allowance = min(settings.ghost_tokens, draft.spare - JOINT)
        yield from _note(draft, _ghost_hits(draft), allowance, "concerns what you just named")


def _matches(draft: Draft, text: str, *, asks: bool) -> list[tuple[int, Worth]]:
    query = list(dict.fromkeys(terms(f"{text[:600]} {text[600:][-600:]}")))
    scores, weights = draft.carried(Index).search(draft, query)
    if not scores:
        return []
    ranked = dict(scores)
    for position, score in scores.items():
        for neighbour, part in ((position + 1, _NEIGHBOUR), (position - 1, _NEIGHBOUR / 2)):
            if 0 <= neighbour < draft.end and draft.label(neighbour).voice not in OUTPUTS:
                ranked[neighbour] = ranked.get(neighbour, 0) + part * score
    top = max(ranked.values())
    # A statement must match in several rare words before it counts as being about the past.
    if top < (1 if asks else 8):
        return []

    def worth(passage: Passage) -> float:
        return sum(weights.get(term, 0) for term in sorted(set(terms(passage.text)))) / passage.noise

    order = sorted(ranked, key=lambda position: (-ranked[position], -position))
    return [(p, worth) for p in order[:60] if ranked[p] >= top * (_CUTOFF if asks else 2 * _CUTOFF)]


def _ghost_hits(draft: Draft) -> list[tuple[int, Worth]]:
    """Archived messages that hold a name which the model has just used and nothing else in view shows."""
    spoken = [p for p in draft.arrived if draft.label(p).voice is Voice.MODEL]
    sightings = draft.carried(Gazetteer).sightings
    named = [n for p in spoken for passage in reading_of(draft, p).passages for n in passage.names]
    wanted = {name for name in named if name in sightings}
    for position in draft.visible():
        if wanted and position not in spoken and draft.is_whole(position):
            wanted.difference_update(reading_of(draft, position).names)

    def worth(passage: Passage) -> float:
        return passage.salience * len(wanted.intersection(passage.names)) / passage.noise

    places = {sightings[name].positions[-1] for name in wanted}
    return [(position, worth) for position in sorted(places, reverse=True)]


def _note(draft: Draft, hits: Iterable[tuple[int, Worth]], allowance: int, why: str) -> Iterator[Edit]:
    shown = draft.carried(Shown).passages
    quoted = {quote.position for quote in draft.carried(Quotes).shown if quote.whole}
    left, blocks, added = allowance - _FRAME_TOKENS, {}, set[tuple[int, int]]()
    for position, worth in hits:
        if left < 20 or draft.is_whole(position) or position in quoted:
            continue
        reading = reading_of(draft, position)
        heading = caption(draft, position, _date(draft, position))
        room = min(left, max(allowance // 2, 150)) - draft.count(heading)
        if draft.history[position].tokens <= min(room, max(150, allowance // 5)):
            picked = set(range(len(reading.passages)))
        else:
            picked = best(reading, room, worth)
        if all((position, index) in shown for index in picked):
            continue
        block = f"{heading}\n{excerpt(reading, picked)}"
        if (tokens := draft.count(block) + 1) <= left:
            left, blocks[position] = left - tokens, block
            added.update((position, index) for index in picked)
    if blocks:
        body = framed("\n".join(block for _, block in sorted(blocks.items())))
        turns = ", ".join(str(turn) for turn in sorted({draft.item(p).turn for p in blocks}))
        yield Note(f"{mark(f'archived text that {why}')}\n{body}", f"brings back text from turns {turns}")
        yield Carry(Shown(shown | added))


def _date(draft: Draft, position: int) -> str:
    """The date that opens this message or one shortly before it, as chat logs give them."""
    for earlier in range(position, max(-1, position - _DATE_REACH), -1):
        if draft.label(earlier).voice not in OUTPUTS and (
            found := _DATE.search(draft.history[earlier].text, 0, 70)
        ):
            return found[0] if earlier == position else f"last date given {found[0]}"
    return ""
