"""Spends the digest's tokens on extracts, signatures and names, each under its source."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import islice
from math import sqrt

from graticule.core.draft import Draft
from graticule.core.edits import Resolution
from graticule.distill.excerpt import GAP_TOKENS, added_by, best, excerpt
from graticule.distill.reading import Passage
from graticule.distill.words import names
from graticule.stages.attention import Attention
from graticule.stages.captions import caption, captioned_by
from graticule.stages.gazetteer import Gazetteer
from graticule.stages.ledger import Ledger, took_effect
from graticule.stages.pool import Pool
from graticule.stages.sources import action_behind, reading_of
from graticule.stages.tenure import Quotes
from graticule.stages.window import SIGNATURE_TOKENS

_CHEAPEST_NAME = 2
_NAME_TOKENS = 12
"""What a name may cost at the least score. One that needs a caption of its own must score more."""


@dataclass
class Exhibit:
    resolution: Resolution
    why: str
    passages: set[int] = field(default_factory=set)
    names: list[str] = field(default_factory=list)


class Exhibits(dict[int, Exhibit]):
    """Each `add_` method spends at most its allowance, and returns what it spent."""

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft = draft
        self._floor = draft.policy.awe.min_score
        self._openings: dict[int, int] = {}
        self._caption = cache(partial(caption, draft))
        self._quoted = {quote.position for quote in draft.carried(Quotes).shown}

    def _opening_cost(self, position: int) -> int:
        if position in self:
            return 0
        if position not in self._openings:
            passages = reading_of(self._draft, position).passages
            verdict = sum(passages[index].tokens + GAP_TOKENS for index in self._verdict(position))
            self._openings[position] = self._draft.count(self._caption(position)) + 4 + verdict
        return self._openings[position]

    def _verdict(self, position: int) -> set[int]:
        """A run that went wrong, and any test run, never appears without the lines that say how it went."""
        reading, action = reading_of(self._draft, position), action_behind(self._draft, position)
        is_edit = action and (action.changes or action.removes) and not action.does_more
        if action and is_edit and not reading.verdict and not took_effect(self._draft, position, action):
            # Under a bare caption, an edit would seem to have been made.
            return {passage.index for passage in reading.passages[:1]}
        unsure = reading.exit_code is None and reading.kind == "log"
        telling = reading.failed or unsure or reading.kind in ("tests", "traceback")
        return set(reading.verdict) if telling else set()

    def _is_open(self, position: int) -> bool:
        """Whether more of this message may be shown: in the digest, or in its own place."""
        if position in self._draft.view.entries:
            return position in self and self[position].resolution is Resolution.EXTRACT
        return position not in self._quoted

    def add_shortened(self) -> None:
        """Messages that stay in the view, cut to allowances of their own."""
        for position, allow in self._draft.allowances.items():
            entry = self._draft.view.entries.get(position)
            if entry and entry.text is None and entry.tokens > allow.tokens:
                self[position] = self._cut(position, allow.tokens, allow.why)

    def add_unread(self, allowance: int) -> int:
        """A newest exchange that moved into the digest comes before all else, its output first."""
        draft, spent = self._draft, 0
        unread = [p for p in range(draft.view.newest, draft.end) if p not in draft.view.entries]
        for order, position in enumerate(reversed(unread)):
            opening = self._opening_cost(position)
            share = (allowance - spent) * 2 // (3 * max(1, len(unread) - order - 1)) - opening
            if share > 0 and position not in self._quoted:
                reading = reading_of(draft, position)
                passages = best(reading, share, chosen=self._verdict(position))
                self[position] = Exhibit(Resolution.EXTRACT, "the model has not read it", passages)
                spent += opening + draft.count(excerpt(reading, passages - self._verdict(position)))
        return spent

    def _cut(self, position: int, tokens: int, why: str) -> Exhibit:
        reading = reading_of(self._draft, position)
        if tokens <= SIGNATURE_TOKENS:
            return Exhibit(Resolution.SIGNATURE, why, set(reading.verdict))
        return Exhibit(Resolution.EXTRACT, why, best(reading, tokens - SIGNATURE_TOKENS))

    def add_signatures(self, allowance: int) -> int:
        """What was tried, and above all what failed when it was last tried."""
        draft, spent, attention = self._draft, 0, Attention(self._draft)
        attempts = draft.carried(Ledger).attempts.values()
        scored = [
            (attention.of_signature(attempt.position, attempt.runs), attempt.position) for attempt in attempts
        ]
        for score, position in sorted(scored, reverse=True):
            if allowance - spent > 20:
                spent += self._sign(position, allowance - spent, f"score {score:.3g}")
        return spent

    def _sign(self, position: int, allowance: int, why: str) -> int:
        if position in self or position in self._quoted or position in self._draft.view.entries:
            return 0
        reading = reading_of(self._draft, position)
        verdict = self._verdict(position)
        passages = verdict | reading.verdict
        extra = sum(reading.passages[i].tokens + GAP_TOKENS for i in passages - verdict)
        cost = self._opening_cost(position) + extra
        if cost > allowance:
            return 0
        self[position] = Exhibit(Resolution.SIGNATURE, why, passages)
        return cost

    def _is_plain_edit(self, position: int) -> bool:
        """Whether a caption would say no more than the list of changed files does."""
        action = action_behind(self._draft, position)
        return bool(action and action.changes and not action.does_more and not self._verdict(position))

    def add_extracts(self, allowance: int) -> int:
        spent = 0
        for score, (position, passage) in self._draft.carried(Pool).ranked:
            if score < self._floor:
                break
            if (result := captioned_by(self._draft, position, passage)) is not None:
                if not self._is_plain_edit(result):
                    spent += self._sign(result, allowance - spent, f"score {score:.3g}")
            elif self._is_open(position) and allowance - spent > passage.tokens:
                spent += self._add(position, passage, allowance - spent, f"score {score:.3g}")
        return spent

    def _add(self, position: int, passage: Passage, allowance: int, why: str) -> int:
        exhibit = self.get(position) or Exhibit(Resolution.EXTRACT, why, self._verdict(position))
        reading = reading_of(self._draft, position)
        # A policy edit may have changed how the message is read since the passage was pooled.
        if reading.passages[passage.index : passage.index + 1] != (passage,):
            return 0
        added, cost = added_by(reading, passage, exhibit.passages)
        cost += self._opening_cost(position)
        if (not added and position in self) or cost > allowance:
            return 0
        if exhibit.resolution is not Resolution.EXTRACT:
            exhibit.resolution, exhibit.why = Resolution.EXTRACT, why
        exhibit.passages.update(added)
        self[position] = exhibit
        return cost

    def add_names(self, allowance: int, state: str) -> int:
        """Names from omitted text, each under a source that holds it, best one that is shown anyway."""
        draft, spent = self._draft, 0
        seen = self._names_in_view(state)
        for name, score, position in self._index_entries(seen, allowance):
            if name in seen:
                continue
            cost = draft.count(name) + 1 + self._opening_cost(position)
            cost += 0 if position in self and self[position].names else 3
            if spent + cost <= allowance and score * _NAME_TOKENS >= self._floor * cost:
                spent += cost
                if position not in self:
                    why, verdict = "holds names that are in use", self._verdict(position)
                    self[position] = Exhibit(Resolution.INDEX, why, verdict)
                    opening = f"{self._caption(position)}\n{excerpt(reading_of(draft, position), verdict)}"
                    seen.update(part for shown in names(opening) for part in _parts(shown))
                self[position].names += [name] * (name not in seen)
                seen.update(_parts(name))
        return spent

    def drop_repeated_names(self, state: str) -> None:
        """Extracts and captions that were added after the index may show some of its names."""
        seen = self._names_in_view(state)
        for position, exhibit in list(self.items()):
            fresh = [name for name in exhibit.names if name not in seen]
            if (
                exhibit.names
                and not fresh
                and not exhibit.passages
                and exhibit.resolution is Resolution.INDEX
            ):
                del self[position]
            exhibit.names = fresh

    def _index_entries(self, seen: set[str], allowance: int) -> list[tuple[str, float, int]]:
        """Names with their scores and sources, best value first. Names of one source share its caption."""
        gazetteer = self._draft.carried(Gazetteer)

        @cache
        def open_among(positions: tuple[int, ...]) -> list[int]:
            return [position for position in reversed(positions) if self._is_open(position)]

        candidates = (
            (name, score, places)
            for (name, sighting), score in zip(gazetteer.sightings, gazetteer.scores, strict=True)
            if score >= self._floor and name not in seen and (places := open_among(sighting.positions))
        )
        wanted = list(islice(candidates, max(0, allowance) // _CHEAPEST_NAME))
        holds = Counter(position for _, _, places in wanted for position in places)
        merits = {position: (position in self, held) for position, held in holds.items()}
        entries = [(name, score, max(places, key=merits.__getitem__)) for name, score, places in wanted]
        sharers = Counter(position for _, _, position in entries)

        def worth(entry: tuple[str, float, int]) -> float:
            name, score, position = entry
            tokens = self._draft.count(name) + 1 + self._opening_cost(position) / sharers[position]
            return score / sqrt(tokens)

        return sorted(entries, key=worth, reverse=True)

    def _names_in_view(self, state: str) -> set[str]:
        draft = self._draft
        whole = (p for p in draft.visible() if p not in self)
        passages = [passage for p in whole for passage in reading_of(draft, p).passages]
        passages += [reading_of(draft, p).passages[i] for p, shown in self.items() for i in shown.passages]
        texts = [state, *(q.text for q in draft.carried(Quotes).shown), *map(self._caption, self)]
        found = {name for passage in passages for name in passage.names}.union(names("\n".join(texts)))
        return {part for name in found for part in _parts(name)}


@lru_cache(maxsize=8192)
def _parts(name: str) -> tuple[str, ...]:
    """A path or a dotted name also shows its beginnings and its ends."""
    cuts = [index for index, character in enumerate(name) if character in "/."]
    return name, *(name[:cut] for cut in cuts), *(name[cut + 1 :] for cut in cuts)
