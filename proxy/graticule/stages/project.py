"""Project: gives each item a resolution, from an extract down to an entry in the index."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Project, Resolution
from graticule.distill.excerpt import added_by, best
from graticule.distill.reading import Passage
from graticule.distill.words import names
from graticule.stages.captions import caption
from graticule.stages.gazetteer import Gazetteer
from graticule.stages.ledger import Ledger
from graticule.stages.pool import Pool
from graticule.stages.sources import reading_of
from graticule.stages.tenure import Quotes
from graticule.stages.window import SIGNATURE_TOKENS, Plan

_STATE_SHARE = 0.1
_SIGNATURE_SHARE = 0.1


@dataclass(frozen=True)
class State:
    """The ledger's part of the digest."""

    text: str = ""


@dataclass(frozen=True)
class Shown:
    """The passages of cut and archived messages that the model can see, as (position, index)."""

    passages: frozenset[tuple[int, int]] = frozenset()


@dataclass
class _Exhibit:
    resolution: Resolution
    why: str
    passages: set[int] = field(default_factory=set)
    names: list[str] = field(default_factory=list)


def project(draft: Draft) -> Iterator[Edit]:
    policy, allowance = draft.policy, draft.carried(Plan).evidence if draft.policy.layer.enabled else 0
    state = ""
    if policy.layer.reconnaissance and len(draft.visible()) < draft.end:
        state = draft.carried(Ledger).summary(draft, int(allowance * _STATE_SHARE))
    yield Carry(State(state))

    exhibits = _Exhibits(draft)
    allowance -= draft.count(state)
    left = allowance - exhibits.add_cut_messages()
    if policy.project.enabled and policy.select.enabled:
        index = int(allowance * policy.project.index_share)
        left -= exhibits.add_signatures(min(left, index, int(allowance * _SIGNATURE_SHARE)))
        left -= exhibits.add_extracts(left - index)
        left -= exhibits.add_names(left, state)
    exhibits.add_extracts(left)

    for position, exhibit in sorted(exhibits.items()):
        passages = tuple(sorted(exhibit.passages))
        yield Project(position, exhibit.resolution, exhibit.why, passages, tuple(exhibit.names))
    yield Carry(Shown(frozenset((p, i) for p, exhibit in exhibits.items() for i in exhibit.passages)))


class _Exhibits(dict[int, _Exhibit]):
    """Each `add_` method spends at most its allowance, and returns what it spent."""

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft = draft
        self._captions: dict[int, int] = {}
        self._quoted = {quote.position for quote in draft.carried(Quotes).shown}

    def _opening_cost(self, position: int) -> int:
        if position in self:
            return 0
        if position not in self._captions:
            self._captions[position] = self._draft.count(caption(self._draft, position)) + 4
        return self._captions[position]

    def _is_open(self, position: int) -> bool:
        """Whether more of this message may be shown: in the digest, or in its own place."""
        if position in self._draft.view.entries:
            return position in self and self[position].resolution is Resolution.EXTRACT
        return position not in self._quoted

    def add_cut_messages(self) -> int:
        """These have allowances of their own, except a newest exchange that moved into the digest."""
        draft, spent = self._draft, 0
        for position, allow in draft.allowances.items():
            entry = draft.view.entries.get(position)
            if entry and (entry.text is not None or entry.tokens <= allow.tokens):
                continue
            if entry:
                self[position] = self._cut(position, allow.tokens, allow.why)
        for position in range(draft.view.newest, draft.end):
            if position not in draft.view.entries and position not in self._quoted:
                left = draft.carried(Plan).evidence - spent - self._opening_cost(position)
                if (tokens := left // (draft.end - position + 1)) > 0:
                    spent += self._opening_cost(position)
                    self[position] = exhibit = self._cut(position, tokens + SIGNATURE_TOKENS, "unread")
                    passages = reading_of(draft, position).passages
                    spent += min(tokens, sum(passages[i].tokens + 7 for i in exhibit.passages))
        return spent

    def _cut(self, position: int, tokens: int, why: str) -> _Exhibit:
        reading = reading_of(self._draft, position)
        if tokens <= SIGNATURE_TOKENS:
            return _Exhibit(Resolution.SIGNATURE, why, self._decisive(position))
        return _Exhibit(Resolution.EXTRACT, why, best(reading, tokens - SIGNATURE_TOKENS))

    def _decisive(self, position: int) -> set[int]:
        decisive = reading_of(self._draft, position).decisive
        return {decisive.index} if decisive else set()

    def add_signatures(self, allowance: int) -> int:
        """What was tried, latest first. What failed when last tried counts as more recent."""
        draft, spent = self._draft, 0
        tried = [a.position for a in draft.carried(Ledger).attempts.values()]
        tried = [p for p in tried if p not in draft.view.entries and p not in self and p not in self._quoted]
        for position in sorted(tried, key=lambda p: (draft.end - p) / (1 + 3 * reading_of(draft, p).failed)):
            reading, passages = reading_of(draft, position), self._decisive(position)
            cost = self._opening_cost(position) + sum(reading.passages[i].tokens + 7 for i in passages)
            if spent + cost > allowance:
                break
            spent += cost
            self[position] = _Exhibit(Resolution.SIGNATURE, "a recent attempt", passages)
        return spent

    def add_extracts(self, allowance: int) -> int:
        spent = 0
        for score, (position, passage) in self._draft.carried(Pool).ranked:
            if self._is_open(position) and allowance - spent > passage.tokens:
                spent += self._add(position, passage, allowance - spent, f"score {score:.3g}")
        return spent

    def _add(self, position: int, passage: Passage, allowance: int, why: str) -> int:
        exhibit = self.get(position) or _Exhibit(Resolution.EXTRACT, why)
        reading = reading_of(self._draft, position)
        # A policy edit may have changed how the message is read since the passage was pooled.
        if reading.passages[passage.index : passage.index + 1] != (passage,):
            return 0
        added, cost = added_by(reading, passage, exhibit.passages)
        cost += self._opening_cost(position)
        if not added or cost > allowance:
            return 0
        if exhibit.resolution is not Resolution.EXTRACT:
            exhibit.resolution, exhibit.why = Resolution.EXTRACT, why
        exhibit.passages.update(added)
        self[position] = exhibit
        return cost

    def add_names(self, allowance: int, state: str) -> int:
        """Names from omitted text, each under a source that holds it, best one that is shown anyway."""
        draft, spent, gazetteer = self._draft, 0, self._draft.carried(Gazetteer)
        seen = self._names_in_view(state)
        for name, sighting in gazetteer.sightings.items():
            if allowance - spent < 4:
                break
            places = [p for p in reversed(sighting.positions) if self._is_open(p)]
            if name in seen or not places:
                continue
            position = next((p for p in places if p in self), places[0])
            cost = draft.count(name) + 1 + self._opening_cost(position)
            cost += 0 if position in self and self[position].names else 4
            if spent + cost <= allowance:
                spent += cost
                if position not in self:
                    self[position] = _Exhibit(Resolution.INDEX, "holds names that are in use")
                    seen.update(names(caption(draft, position)))
                self[position].names.append(name)
                seen.update(_parts(name))
        return spent

    def _names_in_view(self, state: str) -> set[str]:
        draft = self._draft
        whole = (p for p in draft.visible() if p not in self)
        passages = [passage for p in whole for passage in reading_of(draft, p).passages]
        passages += [reading_of(draft, p).passages[i] for p, shown in self.items() for i in shown.passages]
        texts = [state, *(q.text for q in draft.carried(Quotes).shown), *(caption(draft, p) for p in self)]
        found = {name for passage in passages for name in passage.names}.union(names("\n".join(texts)))
        return {part for name in found for part in _parts(name)}


def _parts(name: str) -> list[str]:
    """A path or a dotted name also shows its beginnings and its ends."""
    cuts = [index for index, character in enumerate(name) if character in "/."]
    return [name, *(name[:cut] for cut in cuts), *(name[cut + 1 :] for cut in cuts)]
