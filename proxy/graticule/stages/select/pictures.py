"""Keeps, or brings back, the earlier attachment that the request in hand names."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.core.budget import Allowance
from graticule.core.conversation import Role, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Collect, Edit, Restore
from graticule.distill.words import terms
from graticule.stages.classify.words import words_of
from graticule.stages.select.open_work import share
from graticule.stages.state import state_of

_PICTURE = re.compile(
    r"\b(?:image|picture|photo|screenshot|mock-?up|diagram|drawing|sketch|scan|attach|pdf|bild|imagen|foto|картин|изображ)"
    r"|[图圖]|照片|画像|写真|이미지|사진",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\[Image #\d+\]")


def pictures(draft: Draft) -> list[int]:
    """The user's earlier messages with attachments that the request in hand names, likeliest first."""
    latest = state_of(draft).requests.latest
    if latest is None or not _PICTURE.search(words := words_of(draft, latest)[:2000]):
        return []
    earlier = [
        p
        for p in reversed(range(latest))
        if draft.history[p].attachments and draft.label(p).voice is Voice.HUMAN
    ]
    numbered = set(_NUMBERED.findall(words))
    named = [p for p in earlier if numbered.intersection(_NUMBERED.findall(draft.history[p].text))]
    if named or draft.history[latest].attachments:
        return named
    wanted = set(terms(words))
    return sorted(earlier, key=lambda p: -len(wanted.intersection(terms(draft.history[p].text[:2000]))))[:2]


def _restorable(draft: Draft) -> Iterator[int]:
    allowance = Allowance(share(draft), draft.count)
    for position in pictures(draft):
        start = draft.item(position).exchange
        exchange = [draft.history[p] for p in range(start, draft.end) if draft.item(p).exchange == start]
        is_closed = sum(len(m.calls) for m in exchange) == sum(
            m.role is Role.TOOL and not m.late for m in exchange
        )
        if (
            is_closed
            and not any(m.late for m in exchange)
            and allowance.spend(sum(m.tokens for m in exchange))
        ):
            yield position


def ask_for_pictures(draft: Draft) -> Iterator[Edit]:
    """A picture cannot be quoted in a note, so only a collection can bring it back."""
    is_new = state_of(draft).requests.latest in draft.arrived
    if is_new and draft.view.collections and not all(map(draft.is_whole, _restorable(draft))):
        yield Collect("the request names an attachment that has left")


def restore_pictures(draft: Draft) -> Iterator[Edit]:
    for position in _restorable(draft):
        if position not in draft.view.entries:
            yield Restore(position, "the request in hand names its attachment")
