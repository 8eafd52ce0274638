"""Which of a user's rules can be restated without the risk of stating a wrong one.

Leaving a rule out costs little, since the digest still quotes it among the messages around it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from functools import partial

from graticule.core.draft import Draft
from graticule.distill.words import terms
from graticule.stages.classify import rule_sentences, words_of
from graticule.stages.rules import FIRM, revises

_RULE_WORDS = frozenset(terms("always never don must only should"))


def rules_in_force(draft: Draft, said: Iterable[int], skipped: Set[int]) -> Iterator[tuple[int, str]]:
    """Newest first. A rule is left out if a later message, which is not restated, may have changed it."""
    threshold = draft.policy.classify.rule_threshold
    contested, retracted = set[str](), False
    for position in sorted(said, reverse=True):
        words, score = words_of(draft.history[position]), draft.label(position).rule
        is_revision = draft.history[position].memo("revises", partial(revises, words))
        firm = [s for s in rule_sentences(draft, position) if s.score >= max(FIRM, threshold)]
        safe = [s.text for s in firm if s.stands_alone and contested.isdisjoint(terms(s.text))]
        if retracted or is_revision or position in skipped:
            safe = []
        yield from ((position, text) for text in reversed(safe))
        if is_revision or (score >= threshold and not safe):
            contested |= set(terms(words[:2000])) - _RULE_WORDS
        # "Scratch that" names nothing, and means the nearest rule before it.
        retracted = is_revision or (retracted and not firm)
