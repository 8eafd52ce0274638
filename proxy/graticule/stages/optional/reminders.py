"""Timed reminders: a note after so many turns, tokens or seconds in which a tool was not called."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from graticule.clients.written import call_in_text
from graticule.core.conversation import Call, Message, Role
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.governance import Reminder
from graticule.core.marks import mark
from graticule.stages.state import Elapsed, state_of

ALARM = "alarm"
"""The kind of cue by which the journal says that a reminder's seconds ran out. Stages have no clock."""


def reminders(draft: Draft) -> Iterator[Edit]:
    if not draft.policy.reminders:
        return
    elapsed = {}
    for reminder in draft.policy.reminders:
        turns, tokens = state_of(draft).elapsed.get(reminder, Elapsed())
        for message in (draft.history[position] for position in draft.arrived if draft.item(position).turn):
            turns, tokens = turns + (message.role is Role.ASSISTANT), tokens + message.tokens
            if meets(reminder, message):
                turns = tokens = 0
        text = f"{mark('a reminder, added by the context proxy')}\n{reminder.text}"
        fits = not draft.collecting or draft.count(text) + JOINT <= draft.spare
        if (
            (cause := _cause(draft, reminder, Elapsed(turns, tokens)))
            and fits
            and draft.note_host() is not None
        ):
            without = f" without a call of {reminder.tool}" if reminder.tool else ""
            yield Note(text, f"after {cause}{without}: {reminder.text}", trusted=True)
            turns = tokens = 0
        elapsed[reminder] = Elapsed(turns, tokens)
    yield Carry(replace(state_of(draft), elapsed=elapsed))


def meets(reminder: Reminder, message: Message) -> bool:
    return message.role is Role.ASSISTANT and any(reminder.is_met_by(call.name) for call in _calls(message))


def _calls(message: Message) -> tuple[Call, ...]:
    written = None if message.calls else message.memo("call", lambda: call_in_text(message.text))
    return (written,) if written else message.calls


def _cause(draft: Draft, reminder: Reminder, elapsed: Elapsed) -> str | None:
    if reminder.turns and elapsed.turns >= reminder.turns:
        return f"{elapsed.turns} turns"
    if reminder.tokens and elapsed.tokens >= reminder.tokens:
        return f"{elapsed.tokens:,} tokens"
    return (
        f"{reminder.seconds:g} seconds" if reminder.seconds and reminder.text in draft.cues(ALARM) else None
    )
