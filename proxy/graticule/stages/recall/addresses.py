"""The history as a tree of tasks, turns and messages. Each address opens the next level down."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.distill.files import is_same_file
from graticule.stages.classify.words import words_of
from graticule.stages.layer.account import account_lines, spelled, task_heading
from graticule.stages.select.account import best_lines, marked
from graticule.stages.select.entries import entries_of
from graticule.stages.select.tasks import Task, closing_reply, tasks_of
from graticule.stages.simplify.captions import caption
from graticule.stages.sources import OUTPUTS, action_behind

_ADDRESS = re.compile(r"tasks?/?|(task|turn)[/ ](\d{1,9})|(file)/(.+)", re.IGNORECASE)
_TASK_TOKENS, _OUTCOME_TOKENS = 20_000, 60


class NoSuchAddress(LookupError):
    """Its text says what there is instead."""


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


def opened(draft: Draft, address: str) -> str:
    """`tasks`, `task/3`, `turn/12` or `file/src/app.py`."""
    found = _ADDRESS.fullmatch(address)
    if found is None:
        raise NoSuchAddress("an address is `tasks`, `task/N`, `turn/N` or `file/PATH`")
    match (found[1] or found[3] or "").lower():
        case "task":
            return "\n".join(_task(draft, int(found[2])))
        case "turn":
            return "\n\n".join(_turn(draft, int(found[2])))
        case "file":
            return "\n".join(_file(draft, found[4]))
        case _:
            return "\n".join(line for task in tasks_of(draft) for line in _outline(draft, task))


def _outline(draft: Draft, task: Task) -> Iterator[str]:
    first, last = draft.item(task.request).turn, draft.item(task.end - 1).turn
    yield f"{task_heading(draft, task)} (turns {first}-{last})"
    if (reply := closing_reply(draft, task)) is not None:
        yield from map(spelled, best_lines(draft, list(entries_of(draft, reply)), _OUTCOME_TOKENS))


def _task(draft: Draft, number: int) -> Iterator[str]:
    tasks = tasks_of(draft)
    if not 1 <= number <= len(tasks):
        raise NoSuchAddress(f"this conversation has the tasks 1-{len(tasks)}")
    task = tasks[number - 1]
    entries = [entry for position in range(task.request, task.end) for entry in entries_of(draft, position)]
    yield f"{caption(draft, task.request)}\n{words_of(draft, task.request)}\n"
    yield from account_lines(draft, best_lines(draft, marked(draft, entries, task.request), _TASK_TOKENS))


def _turn(draft: Draft, turn: int) -> Iterator[str]:
    if turn > draft.turn:
        raise NoSuchAddress(f"this conversation has the turns 0-{draft.turn}")
    for position in range(draft.end):
        if draft.item(position).turn == turn and draft.label(position).voice is not Voice.SYSTEM:
            yield f"{caption(draft, position)}\n{draft.history[position].readable}"


def _file(draft: Draft, path: str) -> Iterator[str]:
    """Each step that read or changed it, with the handle that gives the text."""
    steps = [
        position
        for position in range(draft.end)
        if draft.label(position).voice in OUTPUTS
        and (action := action_behind(draft, position))
        and any(is_same_file(own, path) for own in (*action.reads, *action.changes, *action.removes))
    ]
    if not steps:
        raise NoSuchAddress("no step is known to have read or changed that file; try a search")
    edits = [e for position in steps for e in entries_of(draft, position) if is_same_file(e.path, path)]
    edits = marked(draft, edits, steps[0])
    for position in steps:
        yield caption(draft, position)
        yield from (spelled(edit) for edit in edits if edit.position == position)
