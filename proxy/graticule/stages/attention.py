"""Estimates how much attention the model will pay to a passage or a name that has left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from graticule.core.awe import attention, density
from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.distill.reading import Passage
from graticule.stages.gazetteer import Sighting
from graticule.stages.ledger import Ledger
from graticule.stages.sources import reading_of
from graticule.stages.usage import Usage


class Estimate(NamedTuple):
    score: float
    used_at: int
    """The last turn that used the passage, or 0."""


class Attention:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._awe = draft.policy.awe
        self._uses = draft.carried(Usage).uses
        self._ledger = draft.carried(Ledger)
        self._heat = {key: self._decay(use.last_turn) for key, use in self._uses.items()}

    def _decay(self, turn: int) -> float:
        return attention(self._awe, 1, 1, self._draft.turn - turn, 0)

    def of_passages(self, extracts: Mapping[str, tuple[int, Passage]]) -> dict[str, Estimate]:
        draft = self._draft
        covered = {
            line
            for position in draft.visible()
            if position not in draft.allowances
            for passage in reading_of(draft, position).passages
            for line in passage.lines
        }
        estimates = {}
        for key, (position, passage) in sorted(extracts.items(), key=lambda entry: -entry[1][0]):
            novelty = 1.0
            if passage.lines and draft.policy.simplify.aggregate:
                novelty = sum(line not in covered for line in passage.lines) / len(passage.lines)
                covered.update(passage.lines)
            estimates[key] = self._estimate(position, passage, novelty)
        return estimates

    def _estimate(self, position: int, passage: Passage, novelty: float) -> Estimate:
        draft, weights, item = self._draft, self._awe.weights, self._draft.item(position)
        quoted = [use for line in passage.lines if (use := self._uses.get(line))]
        used_at = max((u.last_turn for u in quoted if u.last_turn > item.turn), default=0)
        uses = max((u.times for u in quoted), default=0)
        heat = sum(self._heat.get(name, 0) for name in passage.names) / (1 + len(passage.names))
        if item.label.voice is Voice.MODEL:
            weight = weights.message if passage.is_prose else weights.action
        else:
            weight = weights.fact if item.label.voice is Voice.HUMAN else weights.context
        relevance = novelty * passage.salience * (0.3 + heat)
        idle = draft.turn - max(item.turn, used_at)
        score = density(self._awe, attention(self._awe, weight, relevance, idle, uses), passage.noise)
        return Estimate(score, used_at)

    def of_name(self, name: str, sighting: Sighting) -> float:
        use = self._uses.get(name)
        if use:
            return self._heat[name] * (1 + min(use.times, 10) * 0.5)
        return 0.3 * sighting.salience * self._decay(self._draft.item(sighting.positions[-1]).turn)
