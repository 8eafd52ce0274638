"""Reconnaissance: the digest's list of the files that were read and changed."""

from __future__ import annotations

from graticule.core.budget import Allowance
from graticule.core.draft import Draft
from graticule.core.edits import Authority, Section
from graticule.distill.files import File
from graticule.stages.state import state_of

_SHARE = 0.1
_TITLES = _CHANGED, _COMMITTED, _REMOVED, _DOUBTED, _READ = (
    "Files changed:",
    "Files changed and committed:",
    "Files removed:",
    "Files that may have changed:",
    "Files read:",
)


def evidence_tokens(draft: Draft) -> int:
    """What the digest may spend on all but the rules and the user's words."""
    return draft.scratch.budget.evidence if draft.policy.layer.enabled else 0


def file_list(draft: Draft) -> Section:
    """The most recent files that fit, those that were changed first."""
    is_wanted = draft.policy.layer.reconnaissance and len(draft.visible()) < draft.end
    files = state_of(draft).ledger.files.items() if is_wanted else {}.items()
    entries = [(path, *_standing(draft, file)) for path, file in reversed(files) if _is_past(draft, file)]
    allowance = Allowance(int(evidence_tokens(draft) * _SHARE), draft.count)
    groups: dict[str, list[str]] = {title: [] for title in _TITLES}
    for path, title, when in sorted(entries, key=lambda entry: entry[1] not in (_CHANGED, _COMMITTED)):
        if not allowance.take(line := f"{path} ({when})"):
            break
        groups[title].append(line)
    lines = [line for title, listed in groups.items() if listed for line in (title, *sorted(listed))]
    return Section("", lines, Authority.FILES)


def _standing(draft: Draft, file: File) -> tuple[str, str]:
    """The title to list a file under, and since when."""

    def turn(position: int) -> str:
        return f"turn {draft.item(position).turn}"

    if file.removed:
        return (
            (_DOUBTED, turn(file.doubted)) if file.doubted > file.changed else (_REMOVED, turn(file.changed))
        )
    if file.is_committed and max(file.changed, file.differed) >= 0:
        return _COMMITTED, turn(file.committed)
    if file.changed >= 0:
        return _CHANGED, f"{turn(file.changed)}, not read since" if file.is_stale else turn(file.changed)
    if file.differed >= 0:
        return _CHANGED, f"as git showed at {turn(file.differed)}"
    return (_DOUBTED, turn(file.doubted)) if file.doubted > file.read else (_READ, turn(file.read))


def _is_past(draft: Draft, file: File) -> bool:
    """What happened in the turns that follow the digest is there to be read."""
    latest = next(
        (position for position in (file.changed, file.differed, file.read) if position >= 0), file.doubted
    )
    return latest not in draft.view.entries
