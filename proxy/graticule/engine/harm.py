"""Signs that a collection took something the agent needed, found in the messages that are new in a request."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from zlib import crc32

from graticule.clients.actions import Action, operative
from graticule.core.conversation import Call
from graticule.core.draft import Draft
from graticule.core.marks import RECALL_TOOL
from graticule.engine.journal import Found
from graticule.stages.sources import action_behind, call_behind
from graticule.store.records import JournalEntry

Ranges = tuple[tuple[int, int], ...]
_REACH = 2000
"""How many messages back an earlier call is looked for."""
_WORD = re.compile(r"\w+", re.ASCII)
"""Spelled the same in JSON, so it can be looked for in arguments without decoding them."""
_LINE = re.compile(r"[^\W\d].{23,}")
"""A line from its first word on, and so without its number."""
_RECALLS = re.compile(rf"{RECALL_TOOL}|.*graticule[\W_]+(?:recall|search)")
_RECALL_COMMAND = re.compile(r'(?:"|&& |; )graticule (?:recall|search) ')


def whole_ranges(draft: Draft) -> Ranges:
    """The positions that are forwarded uncut. Empty if all are, as before the first collection."""
    if not draft.view.collections:
        return ()
    ranges = [[0, 0]]
    for position in sorted([p for p, entry in draft.view.entries.items() if entry.text is None]):
        if position == ranges[-1][1]:
            ranges[-1][1] += 1
        else:
            ranges.append([position, position + 1])
    return tuple([(start, stop) for start, stop in ranges])


def warnings(draft: Draft) -> tuple[int, ...]:
    """Of open work, rules or the user's words that had to go."""
    events = (e for e in draft.view.events if e.kind == "warning" and e.stage in ("select", "fallback"))
    return tuple([crc32(event.why.encode("utf-8", "replace")) for event in events])


def signs(draft: Draft, entry: JournalEntry, found: Found[JournalEntry]) -> dict[str, int]:
    earlier = found.earlier or JournalEntry(())
    counts = Counter(dropped=len(set(entry.warned) - set(earlier.warned)))
    # The model chose these calls on seeing the request before, whatever this one has cut since.
    if earlier.whole:
        seen = (*earlier.whole, (found.point, draft.end))
        counts.update(filter(None, (_sign(draft, new, seen) for new in range(found.point, draft.end))))
    return dict(+counts)


def _sign(draft: Draft, position: int, seen: Ranges) -> str | None:
    call, action = call_behind(draft, position), action_behind(draft, position)
    if call is None or action is None:
        return None
    if _RECALLS.fullmatch(call.name) or _RECALL_COMMAND.search(call.arguments):
        return "recalls"
    if action.reads:
        return (
            "rereads"
            if any(_is_reread(draft, position, action, path, seen) for path in action.reads)
            else None
        )
    return "repeated_calls" if _is_repeat(draft, position, call, action, seen) else None


def _is_reread(draft: Draft, position: int, action: Action, path: str, seen: Ranges) -> bool:
    """Whether it shows again what had left of a file that has not changed since."""
    text = draft.history[position].text
    for earlier, other in _mentions(draft, position, path.rpartition("/")[2]):
        if _names(path, (*other.changes, *other.removes)):
            return False
        if _names(path, other.reads):
            lines = _LINE.findall(draft.history[earlier].text)[:50]
            # The next page of a long file is no re-read.
            if other.key == action.key or sum(line in text for line in lines) > len(lines) / 2:
                return not _within(earlier, seen)
    return False


def _is_repeat(draft: Draft, position: int, call: Call, action: Action, seen: Ranges) -> bool:
    """Whether its last result had left. Running something again after an edit is ordinary work."""
    arguments = " ".join(value[:200] for _, value in operative(call.fields()))
    same = (p for p, other in _mentions(draft, position, arguments) if other.key == action.key)
    if (earlier := next(same, None)) is None or _within(earlier, seen):
        return False
    if draft.history[earlier].text == draft.history[position].text:
        return True
    between = filter(None, (action_behind(draft, p) for p in range(position - 1, earlier, -1)))
    return not any(other.changes or other.removes for other in between)


def _mentions(draft: Draft, position: int, text: str) -> Iterator[tuple[int, Action]]:
    """The earlier results whose calls may hold this text, newest first. Only those calls are analysed."""
    word, items, history = max(_WORD.findall(text), key=len, default=""), draft.view.items, draft.history
    for earlier in range(position - 1, max(-1, position - _REACH), -1):
        item = items[earlier]
        if item.exchange == earlier:
            continue
        written = item.call.arguments if item.call else history[item.exchange].text
        if word in written and (action := action_behind(draft, earlier)):
            yield earlier, action


def _names(path: str, paths: tuple[str, ...]) -> bool:
    """One may be relative and the other absolute."""
    return any(f"/{path}".endswith(f"/{other}") or other.endswith(f"/{path}") for other in paths)


def _within(position: int, ranges: Ranges) -> bool:
    return any(start <= position < stop for start, stop in ranges)
