"""The account of the work: what was said, run and changed, as whole lines that compete by what they tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

from graticule.clients.actions import Action
from graticule.clients.edits import changes_in
from graticule.core.budget import Allowance
from graticule.core.draft import Draft
from graticule.distill.files import is_same_file
from graticule.distill.telling import Line
from graticule.stages.select.entries import Entry, entries_of
from graticule.stages.select.ledger import has_failed, took_effect
from graticule.stages.sources import OUTPUTS, action_behind, call_behind

_UNDONE = 0.6
"""What is left of the worth of a line that no longer holds."""
_HALF_LIFE = 400
"""Turns."""
_SHORT_LINE = 20
"""Characters. Such a line, like "ok", is no repeat under another call."""
_REMEMBERED = 1.3
"""Times its share, since the next digest may have more room."""
_TURN_TOKENS = 5
_ROUTINE = 6
"""Calls of one tool. Past that each counts for less, so that a payment outlasts a hundred log entries."""


@dataclass(frozen=True)
class Account:
    entries: tuple[Entry, ...] = ()
    end: int = 0

    def updated(self, draft: Draft, departed: Sequence[int], capacity: int) -> Account:
        known = {entry.position for entry in self.entries}
        entries = [
            *self.entries,
            *(e for position in departed if position not in known for e in entries_of(draft, position)),
        ]
        entries = marked(draft, entries, min([self.end, *departed]))
        entries.sort(key=lambda entry: entry.position)
        if draft.policy.simplify.aggregate:
            entries = _without_repeats(draft, entries)
        return Account(tuple(best_lines(draft, entries, int(_REMEMBERED * capacity))), draft.end)


def _without_repeats(draft: Draft, entries: list[Entry]) -> list[Entry]:
    """A call that was made again with the same result stands at its last turn, where its runs are counted."""
    last = {(entry.key, draft.history[entry.position].text): entry for entry in entries if entry.key}
    return [e for e in entries if not e.key or last[e.key, draft.history[e.position].text] is e]


def best_lines(draft: Draft, entries: list[Entry], tokens: int, skipped: Container[int] = ()) -> list[Entry]:
    """The entries, in their order, with those of their lines that fit. What is said twice stands at its later turn."""
    ranked: list[tuple[float, int, int]] = []
    calls = Counter(entry.tool for entry in entries if entry.tool)
    for index, entry in enumerate(entries):
        if entry.position not in skipped:
            rarity = max(1, calls[entry.tool] / _ROUTINE) ** -0.5
            freshness = (1 + 3 * (draft.turn - draft.item(entry.position).turn) / _HALF_LIFE) ** -0.5
            worths = (entry.worth, *(line.worth for line in entry.lines))
            ranked += [(rarity * freshness * worth, index, -n) for n, worth in enumerate(worths) if worth]
    allowance, said, picked = Allowance(tokens, draft.count), set[str](), dict[int, list[Line]]()
    for _, index, order in sorted(ranked, reverse=True):
        entry = entries[index]
        lines = [entry.lines[-order - 1]] if order else []
        text = lines[0].text if lines else entry.head
        if allowance.left < _TURN_TOKENS:
            break
        is_short_output = lines and entry.worth and len(text) <= _SHORT_LINE
        if text in said and not is_short_output:
            continue
        cost = sum(draft.count(line.text) + 1 for line in lines)
        if index not in picked:
            cost += draft.count(entry.head + entry.since) + _TURN_TOKENS + (4 if entry.path else 1)
        if allowance.spend(cost):
            picked.setdefault(index, []).extend(lines)
            said.update((text, entry.head))
    return [entries[index]._replace(lines=tuple(sorted(picked[index]))) for index in sorted(picked)]


def marked(draft: Draft, entries: list[Entry], start: int) -> list[Entry]:
    """With what the steps from `start` on did to each."""
    for position in range(start, draft.end):
        if draft.label(position).voice in OUTPUTS and (action := action_behind(draft, position)):
            entries = _after(draft, entries, position, action)
    return entries


def _after(draft: Draft, entries: list[Entry], position: int, action: Action) -> list[Entry]:
    """Marks what this step undoes, and a failure that it overcomes."""
    if action.repeatable or has_failed(draft, position):
        return entries
    turn, call = draft.item(position).turn, call_behind(draft, position)
    reverted = (*action.removes, *(action.shell.reverts if action.shell else ()))
    is_edit = call and action.changes and took_effect(draft, position, action)
    removed = {line for change in changes_in(call) for line in change.removed} if call and is_edit else set()

    def since(entry: Entry) -> Entry:
        if entry.position >= position or entry.since:
            return entry
        if entry.failed and entry.key == action.key:
            return entry._replace(since=f"(no failure at turn {turn})")
        if is_edit and any(is_same_file(read, path) for read in entry.reads for path in action.changes):
            return _undone(entry, f"(changed at turn {turn})", entry.lines)
        if entry.path and any(path == "." or is_same_file(entry.path, path) for path in reverted):
            return _undone(entry, f"(undone at turn {turn})", entry.lines)
        if removed and any(is_same_file(entry.path, path) for path in action.changes):
            added = [line for line in entry.lines if line.part == "added" and len(line.text) >= 12]
            if gone := [line for line in added if line.text in removed]:
                return _undone(
                    entry, f"({'undone' if gone == added else 'partly undone'} at turn {turn})", gone
                )
        return entry

    return list(map(since, entries))


def _undone(entry: Entry, since: str, gone: Container[Line]) -> Entry:
    lines = (line._replace(worth=_UNDONE * line.worth) if line in gone else line for line in entry.lines)
    return entry._replace(since=since, lines=tuple(lines))
