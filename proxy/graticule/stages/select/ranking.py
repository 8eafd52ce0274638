"""How passages and names rank: by the attention that the model will pay them, or for one question.

The shape of each factor of attention was fitted to what recorded agents went on to quote (docs/results.md).
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence, Set
from math import pow, sqrt
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from graticule.core.awe import Floats, attention, best_first, density
from graticule.core.conversation import Tier, Voice
from graticule.core.draft import Draft
from graticule.distill.page import ORDINARY
from graticule.distill.reading import SPEECH, Passage, Reading
from graticule.stages.select.goal import Goal
from graticule.stages.select.occurrences import Occurrence
from graticule.stages.select.pool import Extract, Scores
from graticule.stages.select.usage import Use
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import OUTPUTS
from graticule.stages.state import state_of

_CODE = (SPEECH, "source", "diff", "search")
"""Kinds from which any line may be quoted. Of the others, only what stands out is."""
_SUPERSEDED = 0.7
_STALE = 0.6
_UNUSED_NAME = 0.75
_NO_USE = Use(0, 0, 0)

Worth = Callable[[Passage], float]


class _Source(NamedTuple):
    """What all the passages of one message have in common."""

    turn: int
    is_code: bool
    relevance: float
    idle_turns: float
    prose_weight: float
    weight: float
    prior: float
    goal_terms: list[str]


class Ranker:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._awe, self._now = draft, draft.policy.awe, draft.turn
        self._usage, self._goal = state_of(draft).usage, Goal(draft)

    def of_passages(self, extracts: Sequence[Extract]) -> Scores:
        awe, uses = self._awe, self._usage.uses
        sources = {position: self._appraised(position) for position in {p for p, _ in extracts}}
        own, passages = [sources[position] for position, _ in extracts], [passage for _, passage in extracts]
        times, used_at, asked_for = np.zeros((3, len(extracts)))
        for n, (source, passage) in enumerate(zip(own, passages, strict=True)):
            if quotes := [uses[line] for line in passage.lines if line in uses]:
                times[n], last = max(use.times for use in quotes), max(use.last_turn for use in quotes)
                used_at[n] = last if last > source.turn else 0
            if source.goal_terms:
                asked_for[n] = awe.goal_bonus * self._goal.bearing(source.goal_terms, passage)

        idle, noise, names = (
            _column(own, "idle_turns"),
            _column(passages, "noise"),
            _lengths(passages, "names"),
        )
        novelty, salience = self._novelty(extracts), _salience(own, passages)
        named = np.array([sum(map(uses.__contains__, passage.names)) for passage in passages]) / (1 + names)
        brevity = np.sqrt(30 / np.maximum(_column(passages, "tokens"), 10))
        relevance = _column(own, "relevance") * novelty * (salience + asked_for) * (1 + 0.8 * named) * brevity
        weight = np.where(_column(passages, "is_prose"), _column(own, "prose_weight"), _column(own, "weight"))
        scores = density(awe, attention(awe, weight, relevance, idle, times), noise)

        # With no name or line in it, no use of a passage could be seen, so its tier's prior stands in.
        is_plain = (names + _lengths(passages, "lines") + asked_for == 0) & (
            _column(passages, "salience") < 2 * ORDINARY
        )
        priors = novelty * attention(awe, _column(own, "prior"), salience, idle, times) / noise
        return Scores(np.where(is_plain, priors, scores), used_at)

    def of_names(self, occurrences: Mapping[str, Occurrence]) -> Floats:
        awe, seen = self._awe, list(occurrences.values())
        turns = np.array([item.turn for item in self._draft.view.items], float)
        last_seen = turns[[occurrence.positions[-1] for occurrence in seen]]
        uses = [self._usage.uses.get(name, _NO_USE) for name in occurrences]
        times = _column(uses, "times")
        estimates = attention(
            awe,
            np.where(times, awe.weights.action, awe.weights.context),
            np.where(times, 1, _UNUSED_NAME * _column(seen, "salience") / ORDINARY),
            self._now - np.maximum(last_seen, _column(uses, "last_turn")),
            np.where(times, times, _lengths(seen, "positions") - 1),
        )
        return density(awe, estimates, noise=1)

    def _novelty(self, extracts: Sequence[Extract]) -> Floats:
        """Lines that the view or a newer extract already holds count for nothing."""
        draft, novelty = self._draft, np.ones(len(extracts))
        if not draft.policy.simplify.aggregate:
            return novelty
        whole = (p for p in draft.visible() if p not in draft.allowances)
        covered = set[str]().union(*(reading_of(draft, position).lines for position in whole))
        for n in best_first(_column(extracts, "position")):
            lines = extracts[n].passage.lines
            if not covered.isdisjoint(lines):
                novelty[n] = sum(line not in covered for line in lines) / len(lines)
            covered.update(lines)
        return novelty

    def _appraised(self, position: int) -> _Source:
        draft, ledger = self._draft, state_of(self._draft).ledger
        turn, files = draft.item(position).turn, ledger.shown_in(draft, position)
        # The model reads all of a short message, and skims a long one.
        relevance = pow(max(100, draft.history[position].tokens) / 500, -0.2)
        if draft.policy.simplify.aggregate and ledger.superseded_by(draft, position):
            relevance *= _SUPERSEDED
        if any(file.changed > position for file in files):
            relevance *= _STALE
        # A quote from any part of a message, or work on its file, keeps all of it warm, though less than youth.
        touched = max([position, *(max(file.read, file.changed) for file in files)])
        warm = max(self._usage.last_quoted(draft, position), draft.item(touched).turn)
        idle = sqrt((1 + self._now - turn) * (1 + self._now - warm)) - 1
        goal_terms = self._goal.telling_terms(position) if draft.label(position).voice in OUTPUTS else []
        is_code, weights = reading_of(draft, position).kind in _CODE, self._weights(position)
        priors = {Tier.TENURED: self._awe.priors.tenured, Tier.WORKING: self._awe.priors.working}
        prior = priors.get(draft.label(position).tier, self._awe.priors.ephemeral)
        return _Source(turn, is_code, relevance, idle, *weights, prior, goal_terms)

    def _weights(self, position: int) -> tuple[float, float]:
        """For the message's prose, and for the rest."""
        label, weights = self._draft.label(position), self._awe.weights
        if label.pinned:
            return weights.anchor, weights.anchor
        if label.voice is Voice.MODEL:
            return weights.message, weights.action
        weight = weights.fact if label.voice is Voice.HUMAN else weights.context
        return weight, weight


def _salience(sources: Sequence[_Source], passages: Sequence[Passage]) -> Floats:
    standing = _column(passages, "salience") / ORDINARY
    flattened = np.array([pow(value, 0.3) if value > 1 else value for value in standing.tolist()])
    # Braces and short lines are rarely what is needed.
    substance = 0.1 + np.array([sum(map(len, p.lines)) for p in passages]) / _lengths(passages, "text")
    return np.where(_column(sources, "is_code"), flattened * substance, 0.4 * standing * standing)


def _column(rows: Sequence[object], field: str) -> Floats:
    return np.fromiter(map(attrgetter(field), rows), float, len(rows))


def _lengths(rows: Sequence[object], field: str) -> Floats:
    return np.fromiter(map(len, map(attrgetter(field), rows)), float, len(rows))


def matched_weights(reading: Reading, weights: Mapping[str, float]) -> dict[int, float]:
    """For a query: the weight of its terms in each passage that holds any."""
    matched, postings = dict[int, float](), reading.postings
    for term in sorted(postings.keys() & weights.keys()):
        for index in postings[term]:
            matched[index] = matched.get(index, 0) + weights[term]
    return matched


def by_names(wanted: Set[str]) -> Worth:
    return lambda passage: passage.salience * len(wanted & set(passage.names)) / passage.noise


def nearness(passage: Passage, places: Sequence[int]) -> float:
    """To the passages at these indexes, which are in order. What follows one counts as three times as near."""
    after = bisect_right(places, passage.index)
    near = places[max(0, after - 1) : after + 1]
    return 1 / (1 + min(max(passage.index - place, 3 * (place - passage.index)) for place in near))
