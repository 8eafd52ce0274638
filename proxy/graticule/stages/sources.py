"""What the stages know about one message: its reading, its call, and the settings for its tool."""

from __future__ import annotations

from dataclasses import replace
from fnmatch import fnmatchcase

from graticule.core.conversation import Call, Message, Role, Voice
from graticule.core.draft import Draft
from graticule.core.policy import ToolSettings
from graticule.distill.action import Action, action_of, call_in_text
from graticule.distill.reading import PLAIN, Reading, read_output, read_speech

_NO_OVERRIDES = ToolSettings()
OUTPUTS = (Voice.OUTPUT, Voice.DOUBTFUL)


def written_call(draft: Draft, position: int) -> Call | None:
    """The action that the model wrote as text in the exchange that holds this message."""
    asker = draft.history[draft.item(position).exchange]
    if asker.role is not Role.ASSISTANT or asker.calls:
        return None
    return asker.memo("call", lambda: call_in_text(asker.text))


def call_behind(draft: Draft, position: int) -> Call | None:
    item = draft.item(position)
    return item.call or (written_call(draft, position) if item.label.voice in OUTPUTS else None)


def results_of(draft: Draft, position: int) -> list[int]:
    """The outputs that answer the calls of this message, whether native or written."""
    after = range(position + 1, min(draft.end, position + 2 + len(draft.history[position].calls)))
    return [p for p in after if draft.item(p).exchange == position and call_behind(draft, p)]


def action_behind(draft: Draft, position: int) -> Action | None:
    call = call_behind(draft, position)
    return action_in(draft.history[draft.item(position).exchange], call) if call else None


def action_in(message: Message, call: Call) -> Action:
    return message.memo(("action", call), lambda: action_of(call))


def tool_settings(draft: Draft, position: int) -> ToolSettings:
    if draft.policy.tools and (call := call_behind(draft, position)):
        for glob, settings in draft.policy.tools.items():
            if fnmatchcase(call.name, glob):
                return settings
    return _NO_OVERRIDES


def unread_cap(draft: Draft, position: int) -> int:
    """The size to which the policy cuts this output on arrival, or 0."""
    if (
        draft.label(position).voice is not Voice.OUTPUT
        or draft.label(position).pinned
        or draft.is_sealed(position)
    ):
        return 0
    own = tool_settings(draft, position).unread_tokens
    return draft.policy.project.unread_tokens if own is None else own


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
