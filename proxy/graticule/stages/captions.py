"""The line that names a source above its extracts, in the digest and in notes."""

from __future__ import annotations

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.stages.ledger import Ledger
from graticule.stages.sources import OUTPUTS, action_behind, reading_of


def caption(draft: Draft, position: int, date: str = "") -> str:
    item = draft.item(position)
    when = f"turn {item.turn}, {date}" if date else f"turn {item.turn}"
    if item.label.voice in OUTPUTS:
        action = action_behind(draft, position)
        what = action.gist if action else "output"
        what += f" → {facts}" if (facts := outcome(draft, position)) else ""
    else:
        what = "the user wrote" if item.label.voice is Voice.HUMAN else "you wrote"
    return f"[{when}] {what} ({draft.history[position].handle})"


def outcome(draft: Draft, position: int) -> str:
    """The status, how often the call was made, and whether what it showed still holds."""
    ledger, action, policy = draft.carried(Ledger), action_behind(draft, position), draft.policy
    facts, turn = [reading_of(draft, position).status], draft.item(position).turn
    attempt = ledger.attempts.get(action.gist) if action and policy.simplify.aggregate else None
    if attempt and attempt.position == position and attempt.runs > 1:
        facts.append(f"run {attempt.runs} times" + f", {attempt.failures} failed" * bool(attempt.failures))
    elif attempt and action and action.is_complete and draft.item(attempt.position).turn > turn:
        facts.append(f"run again at turn {draft.item(attempt.position).turn}")
    if policy.layer.reconnaissance and (changed := ledger.changed_after(draft, position)):
        facts.append(f"stale: changed at turn {changed}")
    return ", ".join(filter(None, facts))
