"""Sets out the account by task. An old task shrinks to its request and its outcome."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby

from graticule.core.draft import Draft
from graticule.distill.telling import Line, sentences
from graticule.stages.classify.context import is_question
from graticule.stages.classify.words import words_of
from graticule.stages.select.entries import Entry
from graticule.stages.select.tasks import Task, closing_reply, tasks_of
from graticule.stages.state import state_of

_REQUEST_CHARACTERS = 50
TASK_TOKENS = 24
"""About what the line that opens a task takes."""


def account_lines(draft: Draft, entries: Iterable[Entry]) -> Iterator[str]:
    tasks = tasks_of(draft)
    starts = [task.request for task in tasks]
    for index, own in groupby(entries, lambda entry: max(0, bisect_right(starts, entry.position) - 1)):
        yield task_heading(draft, tasks[index])
        for turn, together in groupby(own, lambda entry: draft.item(entry.position).turn):
            yield f"[turn {turn}] " + "\n".join(spelled(_counted(draft, entry)) for entry in together)


def _counted(draft: Draft, entry: Entry) -> Entry:
    runs = state_of(draft).ledger.attempts.get(entry.key) if draft.policy.simplify.aggregate else None
    is_last = runs and runs.position == entry.position and runs.runs > 1
    return entry._replace(head=f"{entry.head}, {runs}") if is_last else entry


def task_heading(draft: Draft, task: Task) -> str:
    words = " ".join(words_of(draft, task.request)[: 4 * _REQUEST_CHARACTERS].split())
    request = words if len(words) <= _REQUEST_CHARACTERS else f"{words[:_REQUEST_CHARACTERS]}…"
    reply = closing_reply(draft, task)
    served = ", answered" if reply is not None and not _only_asks(draft, reply) else ""
    return f"# task/{task.number}{served}: {request}"


def _only_asks(draft: Draft, position: int) -> bool:
    reply = draft.history[position]
    return reply.memo("only asks", lambda: is_question(reply.text) and len(sentences(reply.text)) <= 1)


def spelled(entry: Entry) -> str:
    parts, last = [f"{entry.head} {entry.since}".rstrip()], Line(-1, "", 0)
    for line in entry.lines:
        follows = line.place == last.place + 1
        if line.part != last.part:
            # One place is left out between two parts.
            is_cut = line.place > last.place + (2 if last.text else 1)
            parts.append(f"\n{line.part or 'output'}:\n" + ("… " if is_cut else ""))
        elif len(parts) == 1:
            parts.append((" " if entry.head.endswith(":") else "\n") + ("" if follows else "… "))
        else:
            parts.append(line.joint if follows else f"{line.joint}… ")
        parts.append(line.text)
        last = line
    return "".join(parts) + (" …" if last.place < entry.last else "")
