"""Which passages the user's latest request singles out."""

from __future__ import annotations

from graticule.core.draft import Draft
from graticule.distill.reading import Passage
from graticule.distill.words import terms
from graticule.stages.classify.words import words_of
from graticule.stages.state import state_of

_MOST_TERMS, _READ_CHARACTERS = 60, 2000
_SHORTEST = 4
"""A shorter stem turns up inside other words."""
_RARE = 2
"""A term that a message holds more often than this is its subject, and picks out no part of it."""
_PLAIN_REQUEST = 12
"""ActivePolicy. Each word of a longer request says less about what is wanted."""


class Goal:
    def __init__(self, draft: Draft) -> None:
        self._history, latest = draft.history, state_of(draft).requests.latest
        request = "" if latest is None else words_of(draft, latest)[:_READ_CHARACTERS]
        stems = dict.fromkeys(term for term in terms(request) if len(term) >= _SHORTEST or not term.isascii())
        self._terms = tuple(stems)[:_MOST_TERMS]
        self._weight = _PLAIN_REQUEST / max(_PLAIN_REQUEST, len(stems))

    def telling_terms(self, position: int) -> list[str]:
        text = self._history[position].text.casefold()
        return [term for term in self._terms if 0 < text.count(term) <= _RARE]

    def bearing(self, telling: list[str], passage: Passage) -> float:
        """From 0 to 1."""
        text = passage.text.casefold() if telling else ""
        return self._weight if any(term in text for term in telling) else 0
