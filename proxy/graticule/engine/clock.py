"""The one thing that a rewrite takes from the clock: which reminders' seconds have run out."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from graticule.core.conversation import Message
from graticule.core.fold import Cue
from graticule.core.governance import Reminder
from graticule.engine.journal import Found
from graticule.stages.optional.reminders import ALARM, meets
from graticule.store.records import JournalEntry


def with_alarms(
    entry: JournalEntry,
    found: Found[JournalEntry],
    history: Sequence[Message],
    reminders: Sequence[Reminder],
    now: float,
) -> JournalEntry:
    if not any(reminder.seconds for reminder in reminders):
        return entry
    started, cues = {}, list(entry.cues)
    for reminder in (reminder for reminder in reminders if reminder.seconds):
        since = found.earlier.timers.get(reminder.text, now) if found.earlier else now
        if any(meets(reminder, message) for message in history[found.point :]):
            since = now
        elif now - since >= (reminder.seconds or 0):
            cues.append(Cue(len(history), ALARM, reminder.text))
            since = now
        started[reminder.text] = since
    return replace(entry, timers=started, cues=tuple(cues))
