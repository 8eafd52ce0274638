"""Which archived messages a new message points to, and which of their passages matter."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from graticule.clients.todos import todos_after
from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.distill.kinds.source import DEFINITION
from graticule.distill.page import DECISIVE
from graticule.distill.reading import Passage
from graticule.distill.words import terms
from graticule.stages.classify.words import words_of
from graticule.stages.recall.context import in_context
from graticule.stages.recall.index import term_counts
from graticule.stages.select.ranking import Worth, by_names, matched_weights, nearness
from graticule.stages.simplify.reading import reading_of
from graticule.stages.state import state_of

_ASKS = re.compile(
    r"[?？؟]|吗|呢|ですか|\b(?:remind|recall|remember|tell me|earlier)\b|^\W*(?:what|when|where|which|who|how|why)\b",
    re.IGNORECASE | re.MULTILINE,
)
_CUTOFF = 0.4
"""The part of the best score that a message needs to come back."""
_ENOUGH = 3
"""A match of about one rare word."""
_CHAT_CUTOFF, _CHAT_ENOUGH = 0.3, 2
"""For a short question in a chat, where turns are small and people seldom ask in the words they first used."""
_RARE = 4
"""The weight of a word that about one archived message in fifty holds."""
_FEW = 10
_CANDIDATES = 40
_READ_AHEAD = 9
"""Tokens brought back for each token of archived text that the model quoted."""
_QUOTED_LINES = 2
_NAMED_TOKENS = 250
_WORDS, _AROUND = re.compile(r"[^\W\d_]{2,}(?:[\w./-]*\w)?"), 3
_RECORDS = ("json", "table")


class Matches(NamedTuple):
    sources: list[tuple[int, Worth]]
    """Best first."""
    tokens: int
    why: str
    urgent: bool = False
    """Whether the note is worth a collection to make room for it."""
    whole: bool = False
    """Whether a short source comes back even if none of its passages has any worth, as a match's neighbour does."""


def for_human(draft: Draft, position: int) -> Matches | None:
    """By BM25. Nothing comes back unless it matches the message better than all that is in view."""
    text, index = words_of(draft, position), state_of(draft).index
    query = dict.fromkeys(terms(f"{text[:600]} {text[600:][-600:]}"))
    hits = index.search(draft, query)
    scores, weights = hits.scores, hits.weights
    quoted = {quote.position for quote in state_of(draft).quotes.shown if quote.whole}
    in_view = quoted | {p for p in draft.visible() if draft.is_whole(p) and p != position}

    @cache
    def worths(source: int) -> dict[int, float]:
        reading = reading_of(draft, source)
        return {
            n: weight / reading.passages[n].noise for n, weight in matched_weights(reading, weights).items()
        }

    def match(source: int, least: float) -> float:
        """A long text holds many words by chance, so it counts by its best passage. Below `least`, by 0."""
        counts = term_counts(draft.history[source])
        total = sum([weight for term, weight in weights.items() if term in counts])
        if len(counts) < 100 or not total:
            return total
        best = max(worths(source).values(), default=0.0) if total >= least else 0.0
        return best if best >= least else 0.0

    # A few words, one of them rare, ask for something in any language and any mood.
    asks = bool(_ASKS.search(text[-2000:])) or (
        len(query) <= _FEW and max(weights.values(), default=0) >= _RARE
    )
    if index.is_chat and asks and len(query) <= _FEW:
        cutoff, enough = _CHAT_CUTOFF, _CHAT_ENOUGH
    elif asks:
        cutoff, enough = _CUTOFF, _ENOUGH
    else:
        # A statement must share several rare words with a message before it counts as being about it.
        cutoff, enough = 2 * _CUTOFF, 3 * _ENOUGH
    strongest, own = 0.0, {}
    for source in heapq.nlargest(_CANDIDATES, scores, lambda p: (scores[p], p)):
        strongest = max(strongest, matched := match(source, least=0.75 * cutoff * strongest))
        own[source] = min(scores[source], 1.3 * matched)
    recent = (p for p in in_view - quoted if draft.item(p).turn)
    if strongest < enough or any(match(p, least=0.8 * strongest) >= 0.8 * strongest for p in recent):
        return None

    ranked = in_context(draft, hits, own, index.is_chat)
    least = max(ranked.values()) * cutoff
    order = [p for p in sorted(ranked, key=lambda p: (-ranked[p], -p)) if ranked[p] >= least]

    def notable(source: int, passage: Passage) -> float:
        """What matches, and what decided the outcome of a text that matches."""
        value = worths(source).get(passage.index, 0)
        return value if value >= _CUTOFF * strongest else float(passage.salience >= DECISIVE)

    settings = draft.policy.recall
    tokens = min(settings.max_tokens, int(settings.share * draft.room.size), 150 + index.tokens // 16)
    sources: list[tuple[int, Worth]] = [
        (p, partial(notable, p)) for p in order if p not in in_view and p != position
    ]
    return Matches(
        sources,
        tokens if asks else tokens // 3,
        "may bear on the last message",
        whole=True,
        urgent=asks and strongest >= 2 * enough,
    )


def for_model(draft: Draft) -> Matches | None:
    """Ghost hits: lines or names that the model has just used, and no whole message in view holds."""
    settings = draft.policy.recall
    most = min(settings.ghost_tokens, int(settings.share * draft.room.size))
    spoken = [reading_of(draft, p) for p in draft.arrived if draft.label(p).voice is Voice.MODEL]
    name_index = state_of(draft).names
    if not most or not spoken:
        return None
    in_view = [p for p in reversed(draft.visible()) if p != draft.arrived.start and draft.is_whole(p)]
    lines = set(spoken[0].lines)
    sharing = name_index.sources_of(lines) if len(lines) >= _QUOTED_LINES else {}
    if candidates := [position for position, count in sharing.items() if count >= _QUOTED_LINES]:
        for position in (p for p in in_view if p < draft.arrived.start):
            if len(lines) >= _QUOTED_LINES:
                lines -= reading_of(draft, position).lines & lines
        count, source = max((len(lines & reading_of(draft, p).lines), p) for p in candidates)
        if count >= _QUOTED_LINES:
            return _read_ahead(draft, source, lines, most)

    seen_in = {
        name: places for name in spoken[0].names if (places := name_index.occurrences.positions_of(name))
    }
    for message in (draft.history[position] for position in in_view):
        for text in (message.text, *(call.arguments for call in message.calls)) if seen_in else ():
            seen_in = {name: places for name, places in seen_in.items() if name not in text}

    named, visible = (
        by_names(seen_in.keys()),
        frozenset[str]().union(*(reading_of(draft, p).lines for p in in_view) if seen_in else ()),
    )

    def worth(passage: Passage) -> float:
        """The model has just written the name, so only what stands around it is news."""
        rest = _without(passage.text, seen_in) if (value := named(passage)) else ""
        says_more = len(_WORDS.findall(rest)) >= _AROUND or DEFINITION.match(passage.text[:300])
        is_in_view = passage.lines and visible.issuperset(passage.lines)
        return value if says_more and not is_in_view else 0

    latest = sorted({places[-1] for places in seen_in.values()}, reverse=True)
    sources: list[tuple[int, Worth]] = [
        (p, worth) for p in latest if not draft.is_whole(p) and not _is_todo_list(draft, p)
    ]
    # A name from source or prose needs the lines around it. An id from a record is complete in itself.
    needs_context = not all(_is_from_record(draft, *occurrence) for occurrence in seen_in.items())
    tokens = max(most // 24, _NAMED_TOKENS // 2 * needs_context)
    return Matches(sources, min(most, tokens, _NAMED_TOKENS), "concerns what you just named")


def _without(text: str, names: Iterable[str]) -> str:
    for name in names:
        text = text.replace(name, "")
    return text


def _is_from_record(draft: Draft, name: str, places: tuple[int, ...]) -> bool:
    """The arguments of a call are a record too."""
    keys = (key for p in places for call in draft.history[p].calls for key, _ in call.fields())
    return any(reading_of(draft, p).kind in _RECORDS for p in places) or name in keys


def _read_ahead(draft: Draft, source: int, lines: set[str], most: int) -> Matches:
    """A model that quotes part of a text usually goes on to the part after it."""
    shown = state_of(draft).shown
    quoted = [
        passage for passage in reading_of(draft, source).passages if not lines.isdisjoint(passage.lines)
    ]
    places = [passage.index for passage in quoted]

    def worth(passage: Passage) -> float:
        if (source, passage.index) in shown or (passage.lines and lines.issuperset(passage.lines)):
            return 0
        return nearness(passage, places)

    tokens = min(most, 100 + _READ_AHEAD * sum(passage.tokens for passage in quoted))
    return Matches([(source, worth)], tokens, "stands near what you just quoted")


def _is_todo_list(draft: Draft, position: int) -> bool:
    """An old one would bring back statuses that no longer hold."""
    calls = filter(None, (draft.item(position).call, *draft.history[position].calls))
    return any(todos_after(call, "", {}) is not None for call in calls)
