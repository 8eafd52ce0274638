"""Gives what is in force or open its share of the digest."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.budget import Allowance
from graticule.core.draft import Draft
from graticule.core.edits import Authority, Edit, Project, Resolution, Section, Warn
from graticule.core.marks import FRAME_TOKENS, clipped
from graticule.stages.select.open_items import Item, Kind
from graticule.stages.state import state_of

_HEADINGS = {
    Kind.MODE: ("The mode, as last set", "the mode"),
    Kind.INSTRUCTIONS: ("Instructions that were loaded", "loaded instructions"),
    Kind.SKILL: ("Skills that were loaded", "a loaded skill"),
    Kind.REFERENT: ("What you had said, to which the user's requests refer", "what a request refers to"),
    Kind.ANSWER: ("The user's answers to your questions", "an answer of the user's"),
    Kind.PLAN: ("The approved plan", "the approved plan"),
    Kind.TODOS: ("Your todo list, as you last left it", "the todo list"),
    Kind.JOB: ("Started, and not seen to end", "a running job"),
    Kind.REPORT: ("Reports from subagents and jobs", "a report"),
    Kind.PLACE: ("Where the shell last went", "the shell's place"),
}
"""For the digest, in this order, and for the log."""
_SHORT, _LEAST = 300, 60
_WRAPPER = 150
"""Characters."""
_HEADING_TOKENS = 14
_OVERHEAD = FRAME_TOKENS + 30


def share(draft: Draft) -> int:
    return int(draft.room.size * draft.policy.select.open_share)


def open_demand(draft: Draft) -> int:
    """The tokens that open work would take if all but the newest exchange left."""
    may_leave = (i for i in _items(draft) if i.position < draft.view.newest and not _is_opening(draft, i))
    tokens = sum(_size(draft, item) for item in may_leave)
    return min(share(draft), tokens + _OVERHEAD) if tokens else 0


def keep_open_work(draft: Draft, tokens: int) -> Iterator[Edit]:
    """Short items come first, so that one long skill cannot push out a job's id."""
    due = [item for item in _items(draft) if not _is_in_view(draft, item)]
    allowance, shown = Allowance(tokens - _OVERHEAD, draft.count), dict[Item, str]()
    ranked = sorted(due, key=lambda item: (_size(draft, item) > _SHORT, item.kind, -item.position))
    for item in ranked:
        if allowance.spend(_size(draft, item)):
            shown[item] = item.text
    cut = [item for item in ranked if item not in shown]
    for order, item in enumerate(cut):
        size = max(_LEAST, allowance.left // (len(cut) - order))
        if allowance.spend(size):
            most = size - draft.count(_caption(draft, item)) - _HEADING_TOKENS
            shown[item] = clipped(item.text, draft.history[item.position].handle, most, draft.count)

    for kind, (heading, what) in _HEADINGS.items():
        own = sorted(item for item in shown if item.kind is kind)
        yield Section(heading, [_spelled(draft, item, shown[item]) for item in own], Authority.OPEN)
        for item in (item for item in own if item.position not in draft.view.entries):
            yield Project(item.position, Resolution.OPEN, what)
    if cut:
        lost = ", ".join(f"{_HEADINGS[i.kind][1]} ({draft.history[i.position].handle})" for i in cut[:8])
        yield Warn(
            f"the share for open work is full, and this is not whole: {lost}; raise the budget or `select.open_share`"
        )


def _items(draft: Draft) -> list[Item]:
    """Without instructions that the opening messages, or others that were loaded, hold already."""
    items = list(state_of(draft).open_items.items.values())
    loaded = [item for item in items if item.kind in (Kind.INSTRUCTIONS, Kind.SKILL)]
    opening = (p for p in draft.visible() if loaded and not draft.item(p).turn and draft.is_whole(p))
    held = {line.strip() for position in opening for line in draft.history[position].text.split("\n")}
    for item in sorted(loaded, key=lambda item: (-item.position, item.title)):
        lines = {line.strip() for line in item.text.split("\n")}
        # The two may differ in the wrapper around them.
        if sum(map(len, lines - held)) <= min(_WRAPPER, len(item.text) // 10):
            items.remove(item)
        held |= lines
    return items


def _is_opening(draft: Draft, item: Item) -> bool:
    return not draft.item(item.position).turn and draft.is_whole(item.position)


def _is_in_view(draft: Draft, item: Item) -> bool:
    """A list that was built one call at a time is nowhere in view as a whole."""
    allow = draft.allowances.get(item.position)
    is_cut = allow is not None and allow.tokens < draft.history[item.position].tokens
    return (
        draft.is_whole(item.position) and not is_cut and not (item.kind is Kind.TODOS and "] #" in item.text)
    )


def _caption(draft: Draft, item: Item) -> str:
    return f"[turn {draft.item(item.position).turn}] {item.title}".rstrip()


def _spelled(draft: Draft, item: Item, text: str) -> str:
    gap = "\n" if "\n" in text or len(text) > _SHORT else ": " if item.title else " "
    return f"{_caption(draft, item)}{gap}{text}"


def _size(draft: Draft, item: Item) -> int:
    text = _spelled(draft, item, item.text)
    return draft.history[item.position].memo(("open", text), lambda: draft.count(text)) + _HEADING_TOKENS
