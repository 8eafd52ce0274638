"""Reconnaissance: what has been tried and looked at, and what has changed since."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

from graticule.core.draft import Draft
from graticule.distill import receipts
from graticule.distill.action import Action
from graticule.distill.files import File, Files
from graticule.distill.kinds.diff import changed_paths
from graticule.distill.page import unwrapped
from graticule.stages.sources import OUTPUTS, action_behind, reading_of

K = TypeVar("K")
V = TypeVar("V")
_REMEMBERED = 300
_TITLES = _CHANGED, _REMOVED, _DOUBTED, _READ = (
    "Files changed:",
    "Files removed:",
    "Files that may have changed:",
    "Files read:",
)


class Attempt(NamedTuple):
    position: int
    runs: int = 0
    failures: int = 0
    unknown: int = 0
    """Runs whose output did not say how they went."""


@dataclass(frozen=True)
class Ledger:
    end: int = 0
    files: Files = field(default_factory=Files)
    attempts: dict[bytes, Attempt] = field(default_factory=dict)
    """By the action's key. Both tables hold the least recent first."""
    rereads: float = 0
    """Unchanged files that were read again after their view had left. Halves at each collection."""

    def updated(self, draft: Draft) -> Ledger:
        files, attempts, rereads = Files(self.files), dict(self.attempts), self.rereads / 2
        for position in range(self.end, draft.end):
            if draft.label(position).voice not in OUTPUTS or not (action := action_behind(draft, position)):
                continue
            old, failed = attempts.pop(action.key, Attempt(position)), has_failed(draft, position)
            unknown = not failed and reading_of(draft, position).exit_code is None
            attempts[action.key] = Attempt(
                position, old.runs + 1, old.failures + failed, old.unknown + unknown
            )
            _record_changes(files, draft, position, action)
            for path in () if failed else _files_shown(draft, position, action):
                gone = old.runs > 0 and old.position not in draft.view.entries
                rereads += gone and not files.of(path).is_stale
                files.note(path, read=position, removed=False)
        return Ledger(draft.end, Files(_latest(files)), _latest(attempts), rereads)

    def shown_in(self, draft: Draft, position: int) -> list[File]:
        """What is known by now of the files that this output shows."""
        action = action_behind(draft, position)
        return [self.files.of(path) for path in action.reads] if action else []

    def superseded_by(self, draft: Draft, position: int) -> int | None:
        """A later result of the very same call, if it shows the same file or says the same."""
        action = action_behind(draft, position)
        attempt = self.attempts.get(action.key) if action else None
        if not action or not attempt or attempt.position <= position:
            return None
        same = draft.history[attempt.position].text == draft.history[position].text
        newer_view = action.reads and not action.does_more and not reading_of(draft, attempt.position).failed
        return attempt.position if same or newer_view else None

    def summary(self, draft: Draft, allowance: int) -> str:
        """The most recent files that fit, those that were changed first."""
        entries = [(path, *_standing(draft, file)) for path, file in reversed(self.files.items())]
        groups: dict[str, list[str]] = {title: [] for title in _TITLES}
        for path, title, when in sorted(entries, key=lambda entry: entry[1] != _CHANGED):
            line = f"{path} ({when})"
            if (allowance := allowance - draft.count(line) - 1) < 0:
                break
            groups[title].append(line)
        return "\n".join(line for title, lines in groups.items() if lines for line in (title, *sorted(lines)))


def has_failed(draft: Draft, position: int) -> bool:
    """An error that a search or a pager printed belongs to the text, unless an exit code says otherwise."""
    reading, action = reading_of(draft, position), action_behind(draft, position)
    if action and action.relays:
        return bool(reading.exit_code) or draft.history[position].failed
    return reading.failed


def took_effect(draft: Draft, position: int, action: Action) -> bool | None:
    """Whether a call made the changes that it asked for. None where its result does not tell."""
    reading = reading_of(draft, position)
    if reading.exit_code == 0:
        return True
    if not action.does_more:
        return False if reading.failed else receipts.confirms(_printed(draft, position))
    troubled = reading.exit_code or reading.failed or reading.decisive
    # Nothing tells at which of its steps a command went wrong.
    return None if troubled or receipts.is_denial(_printed(draft, position)) else True


def _printed(draft: Draft, position: int) -> str:
    return unwrapped(draft.history[position].text).text


def _files_shown(draft: Draft, position: int, action: Action) -> list[str]:
    if not action.reads or receipts.shows_no_file(text := _printed(draft, position)):
        return []
    complaints = receipts.complaints(text) if action.runs else []
    return [p for p in action.reads if p not in action.removes and not receipts.is_blamed(p, complaints)]


def _record_changes(files: Files, draft: Draft, position: int, action: Action) -> None:
    text = _printed(draft, position) if action.does_more and not action.relays else ""
    for pattern in (*action.suspects, *receipts.rewritten(text)):
        files.suspect(pattern, position)
    targets = (*action.removes, *action.changes)
    if targets and (done := took_effect(draft, position, action)) is not False:
        complaints = receipts.complaints(text)
        for path in targets:
            if receipts.is_blamed(path, complaints):
                files.suspect(path, position)
            elif not done:
                files.note(path, doubted=position)
            else:
                (files.change if path in action.changes else files.remove)(path, position)
    if action.surveys:
        for path in changed_paths(text):
            files.suspect(path, position)
            files.note(path, differed=position)


def _standing(draft: Draft, file: File) -> tuple[str, str]:
    """The title to list a file under, and since when."""

    def turn(position: int) -> str:
        return f"turn {draft.item(position).turn}"

    if file.removed:
        return (
            (_DOUBTED, turn(file.doubted)) if file.doubted > file.changed else (_REMOVED, turn(file.changed))
        )
    if file.changed >= 0:
        return _CHANGED, turn(file.changed) + ", not read since" * file.is_stale
    if file.differed >= 0:
        return _CHANGED, f"as git showed at {turn(file.differed)}"
    return (_DOUBTED, turn(file.doubted)) if file.doubted > file.read else (_READ, turn(file.read))


def _latest(table: dict[K, V]) -> dict[K, V]:
    return dict(islice(table.items(), max(0, len(table) - _REMEMBERED), None))
