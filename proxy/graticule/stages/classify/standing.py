"""Which of a user's rules can be restated without the risk of stating a wrong one.

Leaving a rule out costs little, since the digest still quotes it among the messages around it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from functools import partial

from graticule.core.conversation import Message
from graticule.core.draft import Draft
from graticule.distill.words import terms
from graticule.stages.classify.rules import FIRM, asserted, revises
from graticule.stages.classify.words import quotable, rule_sentences

_RULE_WORDS = frozenset(terms("always never don must only should"))
_REMARK_CHARACTERS = 200


def rules_in_force(draft: Draft, said: Iterable[int], skipped: Set[int]) -> Iterator[tuple[int, str]]:
    """Newest first. A rule is left out if a later message, which is not restated, may have changed it."""
    threshold = draft.policy.classify.rule_threshold
    contested, remarks, retracted = set[str](), list[Set[str]](), False
    for position in sorted(said, reverse=True):
        message, score = draft.history[position], draft.label(position).rule
        words = quotable(draft, position)
        is_revision = message.memo(("revises", words), partial(revises, words))
        firm = [s for s in asserted(rule_sentences(draft, position)) if s.score >= max(FIRM, threshold)]
        safe = [s.text for s in firm if s.stands_alone and not _is_touched(s.text, contested, remarks)]
        if retracted or is_revision or position in skipped:
            safe = []
        yield from ((position, text) for text in reversed(safe))
        if is_revision or (score >= threshold and not safe):
            contested |= _subjects(message, words)
        elif not safe and len(words) <= _REMARK_CHARACTERS:
            remarks.append(_subjects(message, words))
        # "Scratch that" names nothing, and means the nearest rule before it.
        retracted = is_revision or (retracted and not firm)


def _subjects(message: Message, words: str) -> Set[str]:
    return message.memo(("subjects", words), lambda: frozenset(terms(words[:2000])) - _RULE_WORDS)


def _is_touched(rule: str, contested: Set[str], remarks: Iterable[Set[str]]) -> bool:
    """There are endless ways to lift a rule, so any remark that has a third of its words may have."""
    words = set(terms(rule)) - _RULE_WORDS
    return bool(words & contested) or any(3 * len(words & remark) >= len(words) for remark in remarks)
