"""Project: gives each item a resolution, from an extract down to an entry in the index."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Project
from graticule.stages.exhibits import Exhibits
from graticule.stages.ledger import Ledger
from graticule.stages.sources import reading_of
from graticule.stages.window import SIGNATURE_TOKENS, Plan

_STATE_SHARE = 0.1
_SIGNATURE_SHARE = 0.05


@dataclass(frozen=True)
class State:
    """The ledger's part of the digest."""

    text: str = ""


@dataclass(frozen=True)
class Shown:
    """The passages of cut and archived messages that the model can see, as (position, index)."""

    passages: frozenset[tuple[int, int]] = frozenset()


def project(draft: Draft) -> Iterator[Edit]:
    policy = draft.policy
    allowance = draft.carried(Plan).evidence if policy.layer.enabled else 0
    state = ""
    if policy.layer.reconnaissance and len(draft.visible()) < draft.end:
        state = draft.carried(Ledger).summary(draft, int(allowance * _STATE_SHARE))
    yield Carry(State(state))

    exhibits = Exhibits(draft)
    exhibits.add_shortened()
    allowance -= draft.count(state)
    left = allowance - exhibits.add_unread(allowance)
    if policy.project.enabled and policy.select.enabled:
        index = int(allowance * policy.project.index_share)
        left -= exhibits.add_signatures(
            min(left, index, max(SIGNATURE_TOKENS, int(allowance * _SIGNATURE_SHARE)))
        )
        left -= exhibits.add_extracts(left - index)
        left -= exhibits.add_names(left, state)
    exhibits.add_extracts(left)
    exhibits.drop_repeated_names(state)

    for position, exhibit in sorted(exhibits.items()):
        passages = tuple(sorted(exhibit.passages))
        places = reading_of(draft, position).names
        names = tuple(sorted(exhibit.names, key=lambda name: places.get(name, 0)))
        yield Project(position, exhibit.resolution, exhibit.why, passages, names)
    yield Carry(Shown(frozenset((p, i) for p, exhibit in exhibits.items() for i in exhibit.passages)))
