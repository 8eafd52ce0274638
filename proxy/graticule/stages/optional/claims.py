"""Has the digest say which statements a later one has replaced."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.core.edits import Authority, Carry, Edit, Section
from graticule.core.scratch import latest_within
from graticule.stages.optional.register import Claim
from graticule.stages.state import state_of

_SHARE = 0.04


def note_claims(draft: Draft) -> Iterator[Edit]:
    """At the end of a task, which a human's next message marks."""
    if draft.policy.claims.enabled and any(draft.label(p).voice is Voice.HUMAN for p in draft.arrived):
        yield _updated(draft)


def claims(draft: Draft) -> Iterator[Edit]:
    """At a collection: what has been replaced, for the digest."""
    if not draft.policy.claims.enabled:
        return
    yield _updated(draft)
    known = state_of(draft).claims
    lines: dict[bool, list[str]] = {True: [], False: []}
    for claim in known.by_id.values():
        old = [known.by_id[i] for i in claim.replaces if i in known.by_id]
        held = [known.by_id[i] for i in claim.disputes if i in known.by_id and not known.by_id[i].replaced_by]
        if old and claim.replaced_by is None:
            trusted = all(c.source == "user" for c in (claim, *old))
            lines[trusted].append(f"Now: {_cited(claim)}\n  Replaced: {'; '.join(map(_cited, old[:3]))}")
        if held:
            lines[False].append(
                f"{_cited(claim)} conflicts with the user's word, which stands: {_cited(held[0])}"
            )
    for heading, authority, trusted in (
        ("What the user has changed", Authority.CHANGES, True),
        ("Changed since it was seen", Authority.NOTES, False),
    ):
        kept = latest_within(heading, lines[trusted], int(draft.room.size * _SHARE), draft.count)
        yield Section(heading, kept, authority, trusted)


def _updated(draft: Draft) -> Carry:
    state = state_of(draft)
    return Carry(replace(state, claims=state.claims.updated(draft).trimmed()))


def replaced_at(draft: Draft, position: int) -> int | None:
    """The latest turn at which something that this message says was replaced."""
    known, handle = state_of(draft).claims.by_id, draft.history[position].handle
    later = (
        known.get(c.replaced_by or 0)
        for c in known.values()
        if c.handle == handle and c.turn == draft.item(position).turn
    )
    return max((claim.turn for claim in later if claim), default=None)


def _cited(claim: Claim) -> str:
    return f"[turn {claim.turn}] {claim.quote}"
