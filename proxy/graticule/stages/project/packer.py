"""Spends the digest's tokens on extracts and names, each under its source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import islice
from math import sqrt

from graticule.core.caches import WORD_ENTRIES
from graticule.core.draft import Draft
from graticule.core.edits import Project, Resolution
from graticule.distill.excerpt import GAP_TOKENS, added_by, best, excerpt
from graticule.distill.reading import Passage
from graticule.distill.words import names, quotable_lines
from graticule.stages.project.resolution import projected
from graticule.stages.select.ledger import took_effect
from graticule.stages.simplify.captions import caption, captioned_by, short_caption
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import action_behind
from graticule.stages.state import state_of

_CHEAPEST_NAME = 2
_NAME_TOKENS = 40
"""What a name may cost at the least score. One that needs a caption of its own must score more."""


@dataclass
class Excerpt:
    resolution: Resolution
    why: str
    passages: set[int] = field(default_factory=set)
    names: list[str] = field(default_factory=list)


class DigestPacker(dict[int, Excerpt]):
    """Each `add_` method spends at most its allowance, and returns what it spent."""

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft = draft
        self.told = ""
        """The digest's other sections, which nothing here is to repeat."""
        self._floor = draft.policy.awe.min_score
        self._openings: dict[int, int] = {}
        self._caption = cache(partial(caption, draft))
        self._short_caption = cache(partial(short_caption, draft))
        self._quoted = {quote.position for quote in state_of(draft).quotes.shown}

    def _opening_cost(self, position: int) -> int:
        if position in self and self[position].resolution is not Resolution.INDEX:
            return 0
        if position not in self._openings:
            passages = reading_of(self._draft, position).passages
            verdict = sum(passages[index].tokens + GAP_TOKENS for index in self._verdict(position))
            self._openings[position] = self._draft.count(self._caption(position)) + 4 + verdict
        return self._openings[position]

    def _naming_cost(self, position: int) -> int:
        return 0 if position in self else self._draft.count(self._short_caption(position))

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
                cut = projected(self._draft, allow)
                self[position] = Excerpt(cut.resolution, cut.why, set(cut.passages))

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
                self[position] = Excerpt(Resolution.EXTRACT, "the model has not read it", passages)
                spent += opening + draft.count(excerpt(reading, passages - self._verdict(position)))
        return spent

    def add_extracts(self, allowance: int) -> int:
        spent, told = 0, frozenset(quotable_lines(self.told))
        for score, (position, passage) in state_of(self._draft).pool.ranked:
            if score < self._floor:
                break
            if allowance - spent <= passage.tokens or not self._is_open(position):
                continue
            is_told = (passage.lines and told.issuperset(passage.lines)) or passage.text.strip() in self.told
            if not is_told and captioned_by(self._draft, position, passage) is None:
                spent += self._add(position, passage, allowance - spent, f"score {score:.3g}")
        return spent

    def _add(self, position: int, passage: Passage, allowance: int, why: str) -> int:
        shown = self.get(position) or Excerpt(Resolution.EXTRACT, why, self._verdict(position))
        is_new = shown.resolution is Resolution.INDEX
        reading = reading_of(self._draft, position)
        # A policy edit may have changed how the message is read since the passage was pooled.
        if reading.passages[passage.index : passage.index + 1] != (passage,):
            return 0
        added, cost = added_by(reading, passage, shown.passages)
        cost += self._opening_cost(position)
        if (not added and position in self) or cost > allowance:
            return 0
        if shown.resolution is not Resolution.EXTRACT:
            shown.resolution, shown.why = Resolution.EXTRACT, why
        shown.passages.update(added, self._verdict(position) if is_new else ())
        self[position] = shown
        return cost

    def add_names(self, allowance: int) -> int:
        """Names from omitted text, each under a source that holds it, best one that is shown anyway."""
        draft, spent = self._draft, 0
        seen = self._names_in_view()
        for name, score, position in self._index_entries(seen, allowance):
            if name in seen:
                continue
            cost = draft.count(name) + 1 + self._naming_cost(position)
            cost += 0 if position in self and self[position].names else 3
            if spent + cost <= allowance and score * _NAME_TOKENS >= self._floor * cost:
                spent += cost
                if position not in self:
                    self[position] = Excerpt(Resolution.INDEX, "holds names that are in use")
                if name not in seen:
                    self[position].names.append(name)
                seen.update(_parts(name))
        return spent

    def drop_repeated_names(self) -> None:
        """Extracts and captions that were added after the index may show some of its names."""
        seen = self._names_in_view()
        for position, shown in list(self.items()):
            fresh = [name for name in shown.names if name not in seen]
            if shown.names and not fresh and not shown.passages and shown.resolution is Resolution.INDEX:
                del self[position]
            shown.names = fresh

    def _index_entries(self, seen: set[str], allowance: int) -> list[tuple[str, float, int]]:
        """Names with their scores and sources, best value first. Names of one source share its caption."""
        name_index = state_of(self._draft).names

        @cache
        def open_among(positions: tuple[int, ...]) -> list[int]:
            return [position for position in reversed(positions) if self._is_open(position)]

        candidates = (
            (name, score, places)
            for (name, occurrence), score in zip(name_index.occurrences, name_index.scores, strict=True)
            if score >= self._floor and name not in seen and (places := open_among(occurrence.positions))
        )
        wanted = list(islice(candidates, max(0, allowance) // _CHEAPEST_NAME))
        holds = Counter(position for _, _, places in wanted for position in places)
        merits = {position: (position in self, held) for position, held in holds.items()}
        entries = [(name, score, max(places, key=merits.__getitem__)) for name, score, places in wanted]
        sharers = Counter(position for _, _, position in entries)

        def worth(entry: tuple[str, float, int]) -> float:
            name, score, position = entry
            tokens = self._draft.count(name) + 1 + self._naming_cost(position) / sharers[position]
            return score / sqrt(tokens)

        return sorted(entries, key=worth, reverse=True)

    def _names_in_view(self) -> set[str]:
        draft = self._draft
        whole = (p for p in draft.visible() if p not in self)
        passages = [passage for p in whole for passage in reading_of(draft, p).passages]
        passages += [reading_of(draft, p).passages[i] for p, shown in self.items() for i in shown.passages]
        captions = (self._caption(p) for p, shown in self.items() if shown.resolution is not Resolution.INDEX)
        texts = [self.told, *(q.text for q in state_of(draft).quotes.shown), *captions]
        found = {name for passage in passages for name in passage.names}.union(names("\n".join(texts)))
        return {part for name in found for part in _parts(name)}


def withdraw_oldest(draft: Draft, blocks: Mapping[int, str], excess: int) -> list[Project]:
    """The packer's sizes are estimates. This takes back what proves too much once the digest is spelled out."""
    withdrawn = []
    for position, block in blocks.items():
        if excess > 0:
            excess -= draft.count(block)
            withdrawn.append(Project(position, Resolution.NONE, "the digest had no room left for it"))
    return withdrawn


@lru_cache(maxsize=WORD_ENTRIES)
def _parts(name: str) -> tuple[str, ...]:
    """A path or a dotted name also shows its beginnings and its ends."""
    cuts = [index for index, character in enumerate(name) if character in "/."]
    return name, *(name[:cut] for cut in cuts), *(name[cut + 1 :] for cut in cuts)
