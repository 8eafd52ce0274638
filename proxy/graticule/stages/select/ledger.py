"""Reconnaissance: what has been tried and looked at, and what has changed since."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from graticule.clients.actions import Action
from graticule.clients.output import unwrapped
from graticule.core.draft import Draft
from graticule.distill import receipts
from graticule.distill.files import File, Files
from graticule.distill.kinds.diff import changed_paths
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import OUTPUTS, action_behind

_REMEMBERED = 300


class Runs(NamedTuple):
    position: int
    runs: int = 0
    failures: int = 0
    unknown: int = 0
    """Runs whose output did not say how they went."""

    def __str__(self) -> str:
        failed = f", {'at least ' if self.unknown else ''}{self.failures} failed" if self.failures else ""
        return f"run {self.runs} times{failed}"


@dataclass(frozen=True)
class Ledger:
    end: int = 0
    files: Files = field(default_factory=Files)
    attempts: dict[bytes, Runs] = field(default_factory=dict)
    """By the action's key. Both tables hold the least recent first."""
    rereads: float = 0
    """Unchanged files that were read again after their view had left. Halves at each collection."""

    def updated(self, draft: Draft) -> Ledger:
        files, attempts, rereads = Files(self.files), dict(self.attempts), self.rereads / 2
        for position in range(self.end, draft.end):
            if draft.label(position).voice not in OUTPUTS or not (action := action_behind(draft, position)):
                continue
            old, failed = attempts.pop(action.key, Runs(position)), has_failed(draft, position)
            unknown = not failed and reading_of(draft, position).exit_code is None
            attempts[action.key] = Runs(position, old.runs + 1, old.failures + failed, old.unknown + unknown)
            _record_changes(files, draft, position, action)
            for path in () if failed else _files_shown(draft, position, action):
                gone = old.runs > 0 and old.position not in draft.view.entries
                rereads += gone and not files.of(path).is_stale
                files.note(path, read=position, removed=False)
        return Ledger(draft.end, files, _latest(attempts), rereads)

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
    shell = action.shell
    if shell and (shell.staged or shell.commits) and not has_failed(draft, position):
        files.commit(shell.staged, position, commits=shell.commits)
    if shell and shell.surveys:
        for path in changed_paths(text):
            files.suspect(path, position)
            files.note(path, differed=position)


def _latest(attempts: dict[bytes, Runs]) -> dict[bytes, Runs]:
    return dict(islice(attempts.items(), max(0, len(attempts) - _REMEMBERED), None))
