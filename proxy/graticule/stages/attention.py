"""Estimates how much attention the model will pay to a passage or a name that has left.

The shape of each factor was fitted to what recorded agents went on to quote (docs/results.md).
"""

from __future__ import annotations

from collections.abc import Mapping
from math import pow, sqrt
from typing import NamedTuple

from graticule.core.awe import attention, density
from graticule.core.conversation import Tier, Voice
from graticule.core.draft import Draft
from graticule.distill.page import ORDINARY
from graticule.distill.reading import SPEECH, Passage
from graticule.stages.goal import Goal
from graticule.stages.ledger import Ledger, has_failed
from graticule.stages.sightings import Sighting
from graticule.stages.sources import OUTPUTS, reading_of
from graticule.stages.usage import Usage, Use

_CODE = (SPEECH, "source", "diff", "search")
"""Kinds from which any line may be quoted. Of the others, only what stands out is."""
_SUPERSEDED = 0.7
_STALE = 0.6
_UNUSED_NAME = 0.75


class Estimate(NamedTuple):
    score: float
    used_at: int
    """The last turn that quoted the passage, or 0."""


class _Source(NamedTuple):
    """What all the passages of one message have in common."""

    position: int
    turn: int
    kind: str
    relevance: float
    idle_turns: float
    goal_terms: list[str]


class Attention:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._awe, self._now = draft, draft.policy.awe, draft.turn
        self._usage, self._goal = draft.carried(Usage), Goal(draft)
        self._sources: dict[int, _Source] = {}
        self._names: dict[tuple[Sighting, Use | None], float] = {}

    def of_passages(self, extracts: Mapping[str, tuple[int, Passage]]) -> dict[str, Estimate]:
        """Lines that the view or a newer extract already holds count for nothing."""
        draft = self._draft
        whole = (p for p in draft.visible() if p not in draft.allowances)
        covered = set[str]().union(*(reading_of(draft, position).lines for position in whole))
        estimates = {}
        for key, (position, passage) in sorted(extracts.items(), key=lambda entry: -entry[1][0]):
            novelty = 1.0
            if passage.lines and draft.policy.simplify.aggregate:
                if not covered.isdisjoint(passage.lines):
                    novelty = sum(line not in covered for line in passage.lines) / len(passage.lines)
                covered.update(passage.lines)
            estimates[key] = self._estimate(self._source(position), passage, novelty)
        return estimates

    def of_name(self, name: str, sighting: Sighting) -> float:
        use = self._usage.uses.get(name)
        # The names of one passage mostly share a sighting, and there are thousands.
        if (score := self._names.get((sighting, use))) is None:
            score = self._names[sighting, use] = self._name_score(sighting, use)
        return score

    def _name_score(self, sighting: Sighting, use: Use | None) -> float:
        awe, turn = self._awe, self._draft.item(sighting.positions[-1]).turn
        if use:
            estimate = attention(awe, awe.weights.action, 1, self._now - max(turn, use.last_turn), use.times)
        else:
            relevance, repeats = _UNUSED_NAME * sighting.salience / ORDINARY, len(sighting.positions) - 1
            estimate = attention(awe, awe.weights.context, relevance, self._now - turn, repeats)
        return density(awe, estimate, noise=1)

    def of_signature(self, position: int, runs: int) -> float:
        relevance = 4 if has_failed(self._draft, position) else 1
        idle = self._now - self._draft.item(position).turn
        return density(
            self._awe, attention(self._awe, self._awe.weights.summary, relevance, idle, runs - 1), 1
        )

    def _source(self, position: int) -> _Source:
        if position not in self._sources:
            self._sources[position] = self._appraised(position)
        return self._sources[position]

    def _appraised(self, position: int) -> _Source:
        draft, ledger = self._draft, self._draft.carried(Ledger)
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
        return _Source(position, turn, reading_of(draft, position).kind, relevance, idle, goal_terms)

    def _estimate(self, source: _Source, passage: Passage, novelty: float) -> Estimate:
        awe, uses = self._awe, self._usage.uses
        times = used_at = 0
        for use in filter(None, map(uses.get, passage.lines)):
            times = max(times, use.times)
            used_at = max(used_at, use.last_turn) if use.last_turn > source.turn else used_at
        asked_for = (
            awe.goal_bonus * self._goal.bearing(source.goal_terms, passage) if source.goal_terms else 0
        )
        if not (passage.lines or passage.names or asked_for) and passage.salience < 2 * ORDINARY:
            return Estimate(novelty * self._prior(source, passage), used_at)
        named = sum(map(uses.__contains__, passage.names)) / (1 + len(passage.names))
        brevity = sqrt(30 / max(passage.tokens, 10))
        salience = _salience(source, passage) + asked_for
        relevance = source.relevance * novelty * salience * (1 + 0.8 * named) * brevity
        estimate = attention(awe, self._weight(source, passage), relevance, source.idle_turns, times)
        return Estimate(density(awe, estimate, passage.noise), used_at)

    def _prior(self, source: _Source, passage: Passage) -> float:
        """With no name or line in it, no use of a passage could be seen, so its tier's prior stands in."""
        priors, tier = self._awe.priors, self._draft.label(source.position).tier
        prior = {Tier.TENURED: priors.tenured, Tier.WORKING: priors.working}.get(tier, priors.ephemeral)
        return (
            prior * attention(self._awe, 1, _salience(source, passage), source.idle_turns, 0) / passage.noise
        )

    def _weight(self, source: _Source, passage: Passage) -> float:
        label, weights = self._draft.label(source.position), self._awe.weights
        if label.pinned:
            return weights.anchor
        if label.voice is Voice.MODEL:
            return weights.message if passage.is_prose else weights.action
        return weights.fact if label.voice is Voice.HUMAN else weights.context


def _salience(source: _Source, passage: Passage) -> float:
    standing = passage.salience / ORDINARY
    if source.kind not in _CODE:
        return 0.4 * standing * standing
    # Braces and short lines are rarely what is needed.
    substance = 0.1 + sum(map(len, passage.lines)) / len(passage.text)
    return min(standing, pow(standing, 0.3)) * substance
