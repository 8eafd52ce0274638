"""The history as tasks: each request of the user's, with all that followed it."""

from __future__ import annotations

import re
from typing import NamedTuple

from graticule.clients.purposes import purpose_of
from graticule.core.conversation import Role, Voice
from graticule.core.draft import Draft
from graticule.stages.classify.words import words_of
from graticule.stages.sources import calls_in, settings_for

_REFERS = re.compile(
    r"^\W*(?:yes|yep|yeah|ok|okay|sure|go|do|sounds|looks|lgtm|agreed?|approved?|proceed|both|all|please do|let['’]?s)\b"
    r"|\b(?:options?|numbers?|items?|steps?|points?|approach|choice|variant|alternative) #?(?:\d|[a-d]\b)|#\d\b"
    r"|\b(?:first|second|third|fourth|fifth|last|former|latter)(?: one| option| two|\W*$)|\b\d (?:and|&|\+) \d\b"
    r"|\b(?:implement|do|apply|build|fix|make|use|with|try) (?:it|them|both|all of|(?:that|this|those|these)(?! \w{4}))\b"
    r"|\b(?:the|that|this|your) (?:plan|proposal|suggestions?|recommendations?|list|design)\b"
    r"|\bas (?:you )?(?:suggested|proposed)",
    re.IGNORECASE,
)
_FEW_BYTES, _SOME_BYTES = 45, 500
"""In any language, a few words mean little without what they answer."""


class Task(NamedTuple):
    number: int
    request: int
    end: int


def tasks_of(draft: Draft) -> list[Task]:
    """Messages with no reply between them are one request, which the last of them stands for."""
    items = draft.view.items
    by_turn = {item.turn: position for position, item in enumerate(items) if item.label.voice is Voice.HUMAN}
    starts = list(by_turn.values()) or [0]
    return [
        Task(n + 1, start, end)
        for n, (start, end) in enumerate(zip(starts, [*starts[1:], len(items)], strict=True))
    ]


def refers_back(draft: Draft, request: int) -> bool:
    """Whether a request takes its meaning from what the model said before it."""
    words = words_of(draft, request)
    size = len(words.encode("utf-8", "replace"))
    return size <= _FEW_BYTES or (size <= _SOME_BYTES and bool(_REFERS.search(words)))


def is_closing(draft: Draft, position: int) -> bool:
    """Whether with this message the model handed the turn back."""
    if draft.history[position].role is not Role.ASSISTANT:
        return False
    calls = calls_in(draft, position)
    if (
        position + 1 < draft.end
        and draft.label(position + 1).voice is Voice.HUMAN
        and not draft.history[position].calls
    ):
        return True
    return all(purpose_of(call, settings_for(draft, call)) == "feedback" for call in calls)


def closing_reply(draft: Draft, task: Task) -> int | None:
    return next((p for p in reversed(range(task.request, task.end)) if is_closing(draft, p)), None)
