"""BM25 over the messages of one conversation that are no longer whole in the view."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import log
from typing import NamedTuple

from graticule.core.conversation import Message
from graticule.core.draft import Draft
from graticule.distill.words import terms
from graticule.stages.sources import OUTPUTS

_K1, _B = 0.9, 0.5
_TYPICAL_TERMS = 20
"""Length counts by its root against this, since one chat holds both short replies and long logs."""
_COMMON = 1000
"""A term in more messages than this says little and costs much, so it is skipped."""
_INDEXED_CHARACTERS = 400_000
_CHAT_OUTPUTS = 0.05
"""In a chat, less than this share of the messages is the output of tools."""


class Hits(NamedTuple):
    query: frozenset[str]
    weights: dict[str, float]
    """Of each term that was found."""
    gains: dict[int, dict[str, float]]
    """For each matching message, what each term adds to its score."""
    scores: dict[int, float]


def term_counts(message: Message) -> Counter[str]:
    return message.memo("terms", lambda: Counter(terms(message.readable[:_INDEXED_CHARACTERS])))


class _Segment:
    """Built on first use: an agent that works alone never asks, and pays nothing."""

    def __init__(self, positions: frozenset[int]) -> None:
        self.positions = positions
        self._built: tuple[dict[str, list[int]], dict[int, float]] | None = None

    def built(self, draft: Draft) -> tuple[dict[str, list[int]], dict[int, float]]:
        """For each term its positions and counts in turn, and for each position what its length costs."""
        if self._built is None:
            postings: dict[str, list[int]] = {}
            penalties = {}
            for position in sorted(self.positions):
                counts = term_counts(draft.history[position])
                penalties[position] = _K1 * (1 - _B + _B * (counts.total() / _TYPICAL_TERMS) ** 0.5)
                for term, times in counts.items():
                    postings.setdefault(term, []).extend((position, times))
            self._built = postings, penalties
        return self._built


@dataclass(frozen=True)
class Index:
    """Segments never change, so checkpoints share them. They merge by size, so there are few."""

    segments: tuple[_Segment, ...] = ()
    tokens: int = 0
    outputs: int = 0

    @property
    def is_chat(self) -> bool:
        return self.outputs < _CHAT_OUTPUTS * sum(len(segment.positions) for segment in self.segments)

    def extended(self, draft: Draft, positions: Iterable[int]) -> Index:
        segments = list(self.segments)
        new = frozenset(p for p in positions if not any(p in segment.positions for segment in segments))
        tokens = self.tokens + sum(draft.history[position].tokens for position in new)
        outputs = self.outputs + sum(draft.label(position).voice in OUTPUTS for position in new)
        while new and segments and len(segments[-1].positions) <= len(new):
            new |= segments.pop().positions
        return Index((*segments, _Segment(new)), tokens, outputs) if new else self

    def search(self, draft: Draft, query: Collection[str]) -> Hits:
        built = [segment.built(draft) for segment in self.segments]
        total = sum(len(penalties) for _, penalties in built)
        gains: dict[int, dict[str, float]] = {}
        weights = {}
        for term in query:
            holders = [(postings[term], penalties) for postings, penalties in built if term in postings]
            found = sum([len(posting) for posting, _ in holders]) // 2
            if not 0 < found <= _COMMON:
                continue
            weights[term] = weight = log(1 + (total - found + 0.5) / (found + 0.5))
            for posting, penalties in holders:
                for position, times in zip(posting[::2], posting[1::2], strict=True):
                    gain = weight * times * (_K1 + 1) / (times + penalties[position])
                    gains.setdefault(position, {})[term] = gain
        scores = {position: sum(by_term.values()) for position, by_term in gains.items()}
        return Hits(frozenset(query), weights, gains, scores)
