"""What a `user` message answers, which says much about who wrote it."""

from __future__ import annotations

import re
from enum import Enum, auto

from graticule.core.conversation import Role
from graticule.core.draft import Draft
from graticule.stages.sources import written_call

_ACTION = re.compile(
    r"^```(?:python|py|ipython|js|javascript|sql)\n(?:(?!```).*\n)*+```\s*+(?:<\w{1,20}>|Let(?: me|['’]s) .{0,200})?\Z"
    r"|(?:^|\. )(?:SEARCH|LOOKUP|BROWSE|FETCH|OPEN|READ|RUN|EXECUTE|CALL|COMMAND|TOOL):? \S.{0,400}\Z"
    r"|</(?:code|search|query|python|browse|function\w{0,9})>\Z"
    r'|"name"\s*+:\s*+"[^"\n]{1,80}",\s*+"(?:arguments|args|parameters|input)"'
    r'|\A\{\s*+"(?:thought|action|tool|command)s?"'
    r"|^\[TOOL_\w{1,20}\]|<\|python_tag\|>|^(?:行动|动作|工具)[:：]|^[\w.]{1,60}+[(\[].{0,400}[)\]]\Z",
    re.MULTILINE,
)
_INVITATION = re.compile(r"\b(?:(?:and|then|please|you) paste|paste (?:it|them) here|send me)\b", re.I)
_POINTER = re.compile(r"\b(?:(?:next|following) (?:user )?message|see below|attached)\b", re.IGNORECASE)
_POINTER_CHARACTERS = 200


class Context(Enum):
    ACTION = auto()
    """Text that an agent would run. In a chat, the same text is advice."""
    QUESTION = auto()
    STATEMENT = auto()
    RESULT = auto()
    """The result of a native call."""
    POINTER = auto()
    """A result that says that its content follows."""


def context_of(draft: Draft, position: int) -> Context:
    before = draft.history[position - 1]
    if before.role is Role.TOOL:
        points = len(before.text) <= _POINTER_CHARACTERS and _POINTER.search(before.text)
        return Context.POINTER if points else Context.RESULT
    # Only the first reply is an action's result; a human may write straight after it.
    if before.role is not Role.ASSISTANT or before.calls:
        return Context.STATEMENT
    text = before.text.rstrip()[-8000:]
    if _INVITATION.search(text.partition("```")[0][-200:]):
        return Context.QUESTION
    if written_call(draft, position) or _ACTION.search(text):
        return Context.ACTION
    return Context.QUESTION if is_question(text) else Context.STATEMENT


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "؟"))
