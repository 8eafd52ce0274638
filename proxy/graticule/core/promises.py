"""The validator: what can be checked of the promises on one view, from first principles."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.conversation import Role
from graticule.core.draft import Draft
from graticule.core.marks import TAG
from graticule.core.view import NO_MESSAGE


def broken_promises(draft: Draft) -> Iterator[str]:
    view, history = draft.view, draft.history
    tokens = sum(entry.tokens for entry in view.entries.values())
    if tokens > draft.limit:
        yield f"the view takes {tokens} tokens of {draft.limit}"

    for entry in view.entries.values():
        if entry.position != NO_MESSAGE and not entry.untouched:
            role = history[entry.position].role
            if role in (Role.ASSISTANT, Role.SYSTEM):
                yield f"{role} message {entry.position} was edited"

    for position in draft.visible():
        late = history[position].late
        if late and view.entries[position].stray == (position - late in view.entries):
            yield f"the late result at message {position} was parted from its call"

    for exchange in draft.exchanges():
        spoken = [p for p in exchange if history[p].role is not Role.SYSTEM]
        start, after = draft.item(exchange[0]).exchange, exchange[-1] + 1
        cut_short = after < draft.end and draft.item(after).exchange == start
        if spoken and (cut_short or exchange != list(range(start, after))):
            yield f"the exchange at message {start} was split"

    if len(draft.visible()) < draft.end:
        yield from _gap_faults(draft)


def _gap_faults(draft: Draft) -> Iterator[str]:
    entries = draft.view.ordered()
    if not any(f"[{TAG}:" in entry.suffix for entry in entries):
        yield "messages left without a marker"
    roles = (Role.USER if e.position == NO_MESSAGE else draft.history[e.position].role for e in entries)
    first = next((role for role in roles if role is not Role.SYSTEM), None)
    if first is Role.ASSISTANT:
        yield "the view opens with the model's turn"
