"""What the stages know about one message: its call, what that does, and the settings for its tool."""

from __future__ import annotations

from fnmatch import fnmatchcase

from graticule.clients.actions import Action, action_of
from graticule.clients.known import TOOLS
from graticule.clients.purposes import purpose_of
from graticule.clients.written import call_in_text
from graticule.core.conversation import Call, Role, Voice
from graticule.core.draft import Draft
from graticule.core.policy import ToolSettings

_NO_OVERRIDES = ToolSettings()
_RECEIPT_TOKENS = 25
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


def is_unasked(draft: Draft, position: int) -> bool:
    """Whether this is output that answers no call, as a message from another agent is."""
    message = draft.history[position]
    return message.role is Role.TOOL and message.answers is None and draft.item(position).call is None


def calls_in(draft: Draft, position: int) -> tuple[Call, ...]:
    """Of one of the model's messages, whether native or written."""
    written = written_call(draft, position)
    return (written,) if written else draft.history[position].calls


def results_of(draft: Draft, position: int) -> list[int]:
    """The outputs that answer the calls of this message, whether native or written."""
    after = range(position + 1, min(draft.end, position + 2 + len(draft.history[position].calls)))
    return [p for p in after if draft.item(p).exchange == position and call_behind(draft, p)]


def action_behind(draft: Draft, position: int) -> Action | None:
    call = call_behind(draft, position)
    return action_in(draft, draft.item(position).exchange, call) if call else None


def action_in(draft: Draft, position: int, call: Call) -> Action:
    declared = settings_for(draft, call)
    return draft.history[position].memo(("action", call, declared), lambda: action_of(call, declared))


def settings_for(draft: Draft, call: Call) -> ToolSettings | None:
    """What the policy says of a tool, or else the table of known clients."""
    for glob, settings in draft.policy.tools.items():
        if fnmatchcase(call.name, glob):
            return settings
    return TOOLS.get(call.name)


def tool_settings(draft: Draft, position: int) -> ToolSettings:
    call = call_behind(draft, position)
    return (call and settings_for(draft, call)) or _NO_OVERRIDES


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


def loaded_skill(draft: Draft, position: int) -> str | None:
    """Its name, if this is a skill that the client sends as a message after the results of the call for it."""
    history = draft.history
    if history[position].role is not Role.USER or history[position].text_tokens <= _RECEIPT_TOKENS:
        return None
    before = range(draft.item(position).exchange + 1, position)
    asked = [
        call
        for p in before
        if (call := draft.item(p).call)
        and history[p].text_tokens <= _RECEIPT_TOKENS
        and purpose_of(call, settings_for(draft, call)) == "instructions"
    ]
    sent = (
        sum(history[p].role is Role.USER and history[p].text_tokens > _RECEIPT_TOKENS for p in before)
        if asked
        else 0
    )
    return skill_name(asked[sent]) if sent < len(asked) else None


def skill_name(call: Call) -> str:
    return f"skill {next((value for _, value in call.fields()), '')[:80]}".strip()
