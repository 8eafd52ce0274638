"""A message as passages, read by the kind of its content unless simplify is off."""

from __future__ import annotations

from dataclasses import replace

from graticule.core.draft import Draft
from graticule.distill.reading import PLAIN, Reading, read_output, read_speech
from graticule.stages.sources import OUTPUTS, action_behind, tool_settings


def reading_of(draft: Draft, position: int) -> Reading:
    message, item, policy = draft.history[position], draft.view.items[position], draft.policy
    if item.label.voice not in OUTPUTS:
        return message.memo("speech", lambda: read_speech(message, draft.count))
    if policy.tools or not policy.simplify.enabled or item.call is None:
        return _read_output(draft, position)
    # By far the most usual case, and asked for thousands of times in a collection.
    return message.memo(item.call, lambda: _read_output(draft, position))


def _read_output(draft: Draft, position: int) -> Reading:
    message = draft.history[position]
    kind = tool_settings(draft, position).kind if draft.policy.simplify.enabled else PLAIN
    action = action_behind(draft, position)

    def read() -> Reading:
        reading = read_output(message.full_text, draft.count, kind, action)
        return replace(reading, failed=True) if message.failed else reading

    return message.memo(("output", kind, action), read)
