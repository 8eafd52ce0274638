"""Reconnaissance: what has been tried and looked at, and what has changed since."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

from graticule.core.draft import Draft
from graticule.stages.sources import OUTPUTS, action_behind, reading_of

T = TypeVar("T")
_REMEMBERED = 300


class File(NamedTuple):
    read: int | None = None
    changed: int | None = None
    """Positions of the latest result that read it, and that changed it."""

    @property
    def is_stale(self) -> bool:
        return self.read is not None and self.changed is not None and self.changed > self.read


class Attempt(NamedTuple):
    runs: int
    failures: int
    position: int


@dataclass(frozen=True)
class Ledger:
    end: int = 0
    files: dict[str, File] = field(default_factory=dict)
    attempts: dict[str, Attempt] = field(default_factory=dict)
    """By gist. Both tables hold the least recent first."""
    rereads: float = 0
    """Unchanged files that were read again after their view had left. Halves at each collection."""

    def updated(self, draft: Draft) -> Ledger:
        files, attempts, rereads = dict(self.files), dict(self.attempts), self.rereads / 2
        for position in range(self.end, draft.end):
            if draft.label(position).voice not in OUTPUTS or not (action := action_behind(draft, position)):
                continue
            failed = reading_of(draft, position).failed
            old = attempts.pop(action.gist, Attempt(0, 0, position))
            # A gist that was cut short may stand for different calls, which must not be counted as one.
            old = old if action.is_complete else Attempt(0, 0, position)
            attempts[action.gist] = Attempt(old.runs + 1, old.failures + failed, position)
            if failed:
                continue
            for path in action.changes:
                files[path] = files.pop(path, File())._replace(changed=position)
            for path in action.reads:
                file = files.pop(path, File())
                rereads += old.runs > 0 and not file.is_stale and old.position not in draft.view.entries
                files[path] = file._replace(read=position)
        return Ledger(draft.end, _latest(files), _latest(attempts), rereads)

    def changed_after(self, draft: Draft, position: int) -> int | None:
        """The turn at which a file that this output shows was last changed, if that came later."""
        action = action_behind(draft, position)
        changes = (self.files.get(path, File()).changed for path in (action.reads if action else ()))
        latest = max((change for change in changes if change is not None), default=position)
        return draft.item(latest).turn if latest > position else None

    def superseded_by(self, draft: Draft, position: int) -> int | None:
        """A later result of the very same call, if it shows the same file or says the same."""
        action = action_behind(draft, position)
        attempt = self.attempts.get(action.gist) if action and action.is_complete else None
        if not action or not attempt or attempt.position <= position:
            return None
        same = draft.history[attempt.position].text == draft.history[position].text
        newer_view = action.reads and not action.does_more and not reading_of(draft, attempt.position).failed
        return attempt.position if same or newer_view else None

    def summary(self, draft: Draft, allowance: int) -> str:
        """The most recent files that fit, those that were changed first."""
        changed: list[str] = []
        read: list[str] = []
        latest_first = list(reversed(self.files.items()))
        for path, file in sorted(latest_first, key=lambda entry: entry[1].changed is None):
            if file.changed is not None:
                stale = ", not read since" if file.is_stale else ""
                line = f"{path} (turn {draft.item(file.changed).turn}{stale})"
            else:
                line = f"{path} (turn {draft.item(file.read or 0).turn})"
            if (allowance := allowance - draft.count(line) - 1) < 0:
                break
            (read if file.changed is None else changed).append(line)
        groups = (("Files changed:", changed), ("Files read, with no change seen since:", read))
        return "\n".join(line for title, lines in groups if lines for line in (title, *sorted(lines)))


def _latest(table: dict[str, T]) -> dict[str, T]:
    return dict(islice(table.items(), max(0, len(table) - _REMEMBERED), None))
