"""Which archived messages a new message points to, and which of their passages matter."""

from __future__ import annotations

import heapq
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.distill.page import DECISIVE
from graticule.distill.reading import Passage
from graticule.distill.words import terms
from graticule.stages.classify import words_of
from graticule.stages.gazetteer import Gazetteer
from graticule.stages.project import Shown
from graticule.stages.search import Index, term_counts
from graticule.stages.sources import OUTPUTS, reading_of, results_of
from graticule.stages.tenure import Quotes

_ASKS = re.compile(
    r"[?？؟]|吗|呢|ですか|\b(?:remind|recall|remember|tell me|earlier)\b|^\W*(?:what|when|where|which|who|how|why)\b",
    re.IGNORECASE | re.MULTILINE,
)
_NEIGHBOUR = 0.5
"""The part of its score that a turn lends to the next: an answer rarely repeats its question."""
_CUTOFF = 0.4
_ENOUGH = 3
"""A match of about one rare word."""
_RARE = 4
"""The weight of a word that about one archived message in fifty holds."""
_FEW = 10
_CANDIDATES = 40
_READ_AHEAD = 9
"""Tokens brought back for each token of archived text that the model quoted."""
_QUOTED_LINES = 2
_NAMED_TOKENS = 250
_RECORDS = ("json", "table")

Worth = Callable[[Passage], float]


class Leads(NamedTuple):
    sources: list[tuple[int, Worth]]
    """Best first."""
    tokens: int
    why: str
    urgent: bool = False
    """Whether the note is worth a collection to make room for it."""


def for_human(draft: Draft, position: int) -> Leads | None:
    """By BM25. Nothing comes back unless it matches the message better than all that is in view."""
    text, index = words_of(draft.history[position]), draft.carried(Index)
    query = dict.fromkeys(terms(f"{text[:600]} {text[600:][-600:]}"))
    scores, weights = index.search(draft, query)
    quoted = {quote.position for quote in draft.carried(Quotes).shown if quote.whole}
    in_view = quoted | {p for p in draft.visible() if draft.is_whole(p) and p != position}

    def worth(passage: Passage) -> float:
        return sum(weights.get(term, 0) for term in sorted(set(terms(passage.text)))) / passage.noise

    def at_most(passage: Passage, wanted: Iterable[tuple[str, float]]) -> float:
        """A stem is the start of its word, so looking for it as text gives a cheap upper bound."""
        lowered = passage.text.casefold()
        return sum([weight for term, weight in wanted if term in lowered]) / passage.noise + 1e-9

    def match(source: int, least: float) -> float:
        """A long text holds many words by chance, so it counts by its best passage. Below `least`, by 0."""
        counts = term_counts(draft.history[source])
        present = [(term, weight) for term, weight in weights.items() if term in counts]
        total, best = sum([weight for _, weight in present]), 0.0
        if len(counts) < 100 or not total:
            return total
        for passage in reading_of(draft, source).passages if total >= least else ():
            if at_most(passage, present) > max(least, best + 2e-9):
                best = max(best, worth(passage))
        return best

    # A few words, one of them rare, ask for something in any language and any mood.
    asks = bool(_ASKS.search(text[-2000:])) or (
        len(query) <= _FEW and max(weights.values(), default=0) >= _RARE
    )
    cutoff, strongest, own = _CUTOFF if asks else 2 * _CUTOFF, 0.0, {}
    for source in heapq.nlargest(_CANDIDATES, scores, lambda p: (scores[p], p)):
        strongest = max(strongest, matched := match(source, least=0.75 * cutoff * strongest))
        own[source] = min(scores[source], 1.3 * matched)
    recent = (p for p in in_view - quoted if draft.item(p).turn)
    # A statement must share several rare words with a message before it counts as being about it.
    if strongest < (_ENOUGH if asks else 3 * _ENOUGH):
        return None
    if any(match(p, least=0.8 * strongest) >= 0.8 * strongest for p in recent):
        return None

    ranked = dict(own)
    for source, score in own.items():
        for neighbour, part in ((source + 1, _NEIGHBOUR), (source - 1, _NEIGHBOUR / 2)):
            if 0 <= neighbour < draft.end and draft.label(neighbour).voice not in OUTPUTS:
                ranked[neighbour] = ranked.get(neighbour, 0) + part * score
        # A call names what its result holds, as a path does for a file.
        for result in results_of(draft, source):
            ranked[result] = ranked.get(result, 0) + score

    least = max(ranked.values()) * cutoff
    order = [p for p in sorted(ranked, key=lambda p: (-ranked[p], -p)) if ranked[p] >= least]

    def notable(passage: Passage) -> float:
        """What matches, and what decided the outcome of a text that matches."""
        value = worth(passage) if at_most(passage, weights.items()) >= _CUTOFF * strongest else 0
        return value if value >= _CUTOFF * strongest else float(passage.salience >= DECISIVE)

    settings = draft.policy.recall
    tokens = min(settings.max_tokens, int(settings.share * draft.room.size), 150 + index.tokens // 16)
    sources: list[tuple[int, Worth]] = [(p, notable) for p in order if p not in in_view and p != position]
    return Leads(
        sources,
        tokens if asks else tokens // 3,
        "may bear on the last message",
        urgent=asks and strongest >= 2 * _ENOUGH,
    )


def for_model(draft: Draft) -> Leads | None:
    """Ghost hits: lines or names that the model has just used, and no whole message in view holds."""
    settings = draft.policy.recall
    most = min(settings.ghost_tokens, int(settings.share * draft.room.size))
    spoken = [reading_of(draft, p) for p in draft.arrived if draft.label(p).voice is Voice.MODEL]
    gazetteer = draft.carried(Gazetteer)
    if not most or not spoken:
        return None
    in_view = [p for p in reversed(draft.visible()) if p != draft.arrived.start and draft.is_whole(p)]
    lines = set(spoken[0].lines)
    sharing = gazetteer.sources_of(lines) if len(lines) >= _QUOTED_LINES else {}
    if candidates := [position for position, count in sharing.items() if count >= _QUOTED_LINES]:
        for position in (p for p in in_view if p < draft.arrived.start):
            if len(lines) >= _QUOTED_LINES:
                lines -= reading_of(draft, position).lines & lines
        count, source = max((len(lines & reading_of(draft, p).lines), p) for p in candidates)
        if count >= _QUOTED_LINES:
            return _read_ahead(draft, source, lines, most)

    seen_in = {name: places for name in spoken[0].names if (places := gazetteer.sightings.positions_of(name))}
    for message in (draft.history[position] for position in in_view):
        for text in (message.text, *(call.arguments for call in message.calls)) if seen_in else ():
            seen_in = {name: places for name, places in seen_in.items() if name not in text}

    def worth(passage: Passage) -> float:
        return passage.salience * len(seen_in.keys() & passage.names) / passage.noise

    latest = sorted({places[-1] for places in seen_in.values()}, reverse=True)
    sources: list[tuple[int, Worth]] = [(p, worth) for p in latest if not draft.is_whole(p)]
    # A name from source or prose needs the lines around it. An id from a record is complete in itself.
    needs_context = not all(_is_from_record(draft, *sighting) for sighting in seen_in.items())
    tokens = max(most // 24, _NAMED_TOKENS // 2 * needs_context)
    return Leads(sources, min(most, tokens, _NAMED_TOKENS), "concerns what you just named")


def _is_from_record(draft: Draft, name: str, places: tuple[int, ...]) -> bool:
    """The arguments of a call are a record too."""
    keys = (key for p in places for call in draft.history[p].calls for key, _ in call.fields())
    return any(reading_of(draft, p).kind in _RECORDS for p in places) or name in keys


def _read_ahead(draft: Draft, source: int, lines: set[str], most: int) -> Leads:
    """A model that quotes part of a text usually goes on to the part after it."""
    shown = draft.carried(Shown).passages
    quoted = [
        passage for passage in reading_of(draft, source).passages if not lines.isdisjoint(passage.lines)
    ]
    places = [passage.index for passage in quoted]

    def worth(passage: Passage) -> float:
        if (source, passage.index) in shown or (passage.lines and lines.issuperset(passage.lines)):
            return 0
        after = bisect_right(places, passage.index)
        near = places[max(0, after - 1) : after + 1]
        return 1 / (1 + min(max(passage.index - place, 3 * (place - passage.index)) for place in near))

    tokens = min(most, 100 + _READ_AHEAD * sum(passage.tokens for passage in quoted))
    return Leads([(source, worth)], tokens, "stands near what you just quoted")
