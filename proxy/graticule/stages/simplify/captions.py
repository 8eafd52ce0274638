"""The line that names a source above its extracts, in the digest and in notes."""

from __future__ import annotations

import re

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.distill.reading import Passage
from graticule.stages.select.ledger import has_failed
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import OUTPUTS, action_behind, action_in, calls_in, results_of
from graticule.stages.state import state_of

_KEYED = re.compile(r"[\w-]+: (.+)")


def caption(draft: Draft, position: int, date: str = "") -> str:
    item = draft.item(position)
    when = f"turn {item.turn}, {date}" if date else f"turn {item.turn}"
    if item.label.voice in OUTPUTS:
        action = action_behind(draft, position)
        what = action.gist if action else "output"
        what += f" → {facts}" if (facts := outcome(draft, position)) else ""
    elif item.label.voice is Voice.HUMAN:
        what = "the user wrote or attached" if draft.history[position].documents else "the user wrote"
    else:
        what = "you wrote" + _editing(draft, position)
    # The handle comes first. After a command, a small model takes it for an argument and copies it.
    return f"[{when}, {draft.history[position].handle}] {what}"


def captioned_by(draft: Draft, position: int, passage: Passage) -> int | None:
    """The result whose caption already spells out this part of a call, and adds how it went."""
    if draft.label(position).voice is not Voice.MODEL or passage.is_prose or "\n" in passage.text:
        return None
    keyed = _KEYED.fullmatch(passage.text)
    value = _bare(keyed[1] if keyed else passage.text)
    actions = ((result, action_behind(draft, result)) for result in results_of(draft, position))
    return next((result for result, action in actions if action and value in _bare(action.gist)), None)


def _bare(text: str) -> str:
    return "".join(text.split())


def _editing(draft: Draft, position: int) -> str:
    """Names the file that the code below the caption was meant for."""
    paths = [path for call in calls_in(draft, position) for path in action_in(draft, position, call).changes]
    return f", editing {paths[0].rpartition('/')[2]}" if len(set(paths)) == 1 else ""


def outcome(draft: Draft, position: int) -> str:
    """The status, how often the call was made, and whether what it showed still holds."""
    ledger, action, policy = state_of(draft).ledger, action_behind(draft, position), draft.policy
    reading, turn = reading_of(draft, position), draft.item(position).turn
    facts = [reading.status] if reading.exit_code is not None or has_failed(draft, position) else []
    attempt = ledger.attempts.get(action.key) if action and policy.simplify.aggregate else None
    if attempt and attempt.position == position and attempt.runs > 1:
        facts.append(str(attempt))
    elif attempt and draft.item(attempt.position).turn > turn:
        facts.append(f"run again at turn {draft.item(attempt.position).turn}")
    if policy.layer.reconnaissance and (files := ledger.shown_in(draft, position)):
        if (changed := max(file.changed for file in files)) > position:
            facts.append(f"stale: changed at turn {draft.item(changed).turn}")
        elif (doubted := max(file.doubted for file in files)) > position:
            facts.append(f"perhaps changed at turn {draft.item(doubted).turn}")
    return ", ".join(facts)


def short_caption(draft: Draft, position: int) -> str:
    """For a source of which only names are shown. Its turn is its address."""
    action = action_behind(draft, position)
    what = "you wrote" if draft.label(position).voice is Voice.MODEL else "output"
    if action and len(files := (*action.reads, *action.changes)) == 1:
        what = files[0].rpartition("/")[2]
    elif action:
        what = " ".join((action.command or action.gist).partition("(")[0].split()[:2])[:30]
    return f"[turn {draft.item(position).turn}] {what}"
