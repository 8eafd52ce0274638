"""What is in force or open: what the agent still needs and could not fetch again, and when each thing ends."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from posixpath import join, normpath
from typing import NamedTuple

from graticule.clients import notices
from graticule.clients.actions import Action
from graticule.clients.edits import changes_in
from graticule.clients.output import unwrapped
from graticule.clients.purposes import purpose_of, words_in
from graticule.clients.scripts import inner_calls
from graticule.clients.todos import Todos, lines_of, todos_after
from graticule.clients.wrappers import additions_in
from graticule.core.conversation import Call, Role, Voice
from graticule.core.draft import Draft
from graticule.distill.page import page_of
from graticule.stages.select.ledger import has_failed
from graticule.stages.select.tasks import Task, closing_reply, refers_back, tasks_of
from graticule.stages.sources import (
    action_behind,
    call_behind,
    is_unasked,
    loaded_skill,
    settings_for,
    skill_name,
)


class Kind(IntEnum):
    """In the order in which they get room."""

    MODE = 0
    TODOS = 1
    PLACE = 2
    ANSWER = 3
    JOB = 4
    PLAN = 5
    REFERENT = 6
    INSTRUCTIONS = 7
    SKILL = 8
    REPORT = 9


_LASTS = {Kind.ANSWER: 6, Kind.JOB: 6, Kind.PLAN: 3, Kind.SKILL: 2, Kind.REFERENT: 1, Kind.REPORT: 1}
"""How many new tasks each outlasts. The others hold until something replaces or ends them."""
_MOST = {Kind.ANSWER: 40, Kind.JOB: 20, Kind.REFERENT: 3}
_LONG_REPORT, _READ_FOR = 3000, 30
"""A report of more characters is a survey and no list of findings, and is acted on within so many turns."""
_MOST_OF_A_KIND = 12
_RECEIPT = 120
"""Characters. A result no longer than this only says that something was loaded or started."""
_JOB_CHARACTERS = 400
_STOPS = re.compile(r"\b(?:kill|stop|close|cancel|terminate|abort)")
_PLAN_FILE = re.compile(r"(?:^|/)plans?(?:/[^/]+|[^/]*)\.md$", re.IGNORECASE)
_LISTED = re.compile(r"^\s*(?:\d+[.)]|[-*•#]+|\*\*(?:Option )?\w[.):]) ", re.MULTILINE)
_ASKS_NOTHING = re.compile(
    r"(?:(?:shall|should|may|can) I |(?:do you )?want me to )?"
    r"(?:go on|go ahead|carry on|continue|proceed|anything else)\?",
    re.IGNORECASE,
)
_BRANCH = re.compile(r"^(?:Switched to (?:a new )?branch|Already on) '([^'\n]+)'", re.MULTILINE)
_MOVES = re.compile(r"\b(?:worktree|chdir|cd|(?:change|set) (?:working )?(?:dir|directory|cwd))\b")
_LOOK_BACK, _RECENT_TASKS = 4, 40


class Item(NamedTuple):
    kind: Kind
    position: int
    """The message that holds it."""
    title: str
    text: str
    ids: tuple[str, ...] = ()
    """By which later calls know a job."""


@dataclass(frozen=True)
class OpenItems:
    end: int = 0
    items: Mapping[tuple[Kind, str], Item] = field(default_factory=dict)
    """A newer one of the same name replaces the older."""
    todos: Todos = field(default_factory=dict)
    draft_plan: Item | None = None
    """The plan file as last written, for a client whose approval only names it."""

    def updated(self, draft: Draft) -> OpenItems:
        register = _Register(draft, self)
        for position in range(self.end, draft.end):
            register.read(position)
        # A request that breaks in, or goes on from the model's last words, belongs to the same task.
        tasks = register.tasks[-_RECENT_TASKS:]
        served = (task for last, task in pairwise(tasks) if closing_reply(draft, last) is not None)
        fresh = [task.request for task in served if not refers_back(draft, task.request)]
        kept, counts = {}, dict.fromkeys(Kind, 0)
        for key, item in sorted(register.items.items(), key=lambda pair: -pair[1].position):
            counts[item.kind] += 1
            if counts[item.kind] <= _MOST.get(item.kind, _MOST_OF_A_KIND) and _holds(draft, item, fresh):
                kept[key] = item
        return OpenItems(draft.end, kept, register.todos, register.draft_plan)


def _holds(draft: Draft, item: Item, fresh: list[int]) -> bool:
    is_survey = item.kind is Kind.REPORT and len(item.text) > _LONG_REPORT
    if is_survey and draft.turn - draft.item(item.position).turn > _READ_FOR:
        return False
    return item.kind not in _LASTS or sum(request > item.position for request in fresh) <= _LASTS[item.kind]


class _Register:
    def __init__(self, draft: Draft, earlier: OpenItems) -> None:
        self._draft, self.items, self.todos = draft, dict(earlier.items), earlier.todos
        self.draft_plan, self.tasks = earlier.draft_plan, tasks_of(draft)
        self._requests = {task.request: task for task in self.tasks}

    def _open(self, name: object, item: Item) -> None:
        self.items[item.kind, str(name)] = item

    def read(self, position: int) -> None:
        draft, message = self._draft, self._draft.history[position]
        if message.role not in (Role.USER, Role.TOOL):
            return
        call, action = call_behind(draft, position), action_behind(draft, position)
        follows_result = (
            message.role is Role.USER and position and draft.history[position - 1].role is Role.TOOL
        )
        if call and action and not follows_result:
            self._read_result(position, call, action)
        elif is_unasked(draft, position):
            job = self._end_job(message.text) if notices.has_ended(message.text) else None
            self._open(position, Item(Kind.REPORT, position, job.title if job else "", message.text))
        if (skill := loaded_skill(draft, position)) is not None:
            self._open(skill, Item(Kind.SKILL, position, skill, message.text))
        else:
            for block in additions_in(
                message.text, draft.policy.classify.client_tags, at_end=call is not None
            ):
                self._read_block(position, block)
        if (
            (task := self._requests.get(position))
            and draft.item(position).turn
            and refers_back(draft, position)
        ):
            self._read_reference(task)

    def _read_block(self, position: int, block: str) -> None:
        if named := notices.instructions_in(block):
            name, for_a_task = named
            key = block if name == "added by the client" else name
            self._open(key, Item(Kind.SKILL if for_a_task else Kind.INSTRUCTIONS, position, name, block))
        elif notices.sets_mode(block):
            self._open("", Item(Kind.MODE, position, "", block))
        elif notices.has_ended(block) and (job := self._end_job(block)):
            self._open(position, Item(Kind.REPORT, position, job.title, block))

    def _read_reference(self, task: Task) -> None:
        """The reply before the request, and if that is only a question, the list or plan before it."""
        for earlier in reversed(self.tasks[max(0, task.number - 1 - _LOOK_BACK) : task.number - 1]):
            position = self._draft.item(earlier.end - 1).exchange
            if not (text := self._spoken(position)):
                return
            is_list = len(_LISTED.findall(text)) >= 2
            if is_list or (earlier.end == task.request and not _ASKS_NOTHING.fullmatch(text)):
                answer = f"your words, answered at turn {self._draft.item(earlier.end).turn}"
                self._open(position, Item(Kind.REFERENT, position, answer, text))
            if is_list or len(text) > 5 * _RECEIPT:
                return

    def _spoken(self, position: int) -> str:
        """What the model said to the user, which some agents pass as the arguments of a call."""
        draft, message = self._draft, self._draft.history[position]
        if message.role is not Role.ASSISTANT:
            return ""
        said = [call for call in message.calls if purpose_of(call, settings_for(draft, call)) == "feedback"]
        return "\n".join([message.text, *(value for call in said for _, value in call.fields())]).strip()

    def _read_result(self, position: int, call: Call, action: Action) -> None:
        draft, result = self._draft, self._draft.history[position].text
        purpose = purpose_of(call, settings_for(draft, call))
        if not action.reads and self._follow_job(position, call, result):
            return
        if has_failed(draft, position):
            return
        for step in inner_calls(call) or [call]:
            if purpose != "plan" and (todos := todos_after(step, result, self.todos)) is not None:
                self._set_todos(position, todos)
        if self._starts_job(position, call, action, is_agent=purpose == "report"):
            return
        match purpose:
            case "instructions" if len(result) > _RECEIPT:
                self._open(skill_name(call), Item(Kind.SKILL, position, skill_name(call), result))
            case "mode" if not notices.is_refused(result):
                self._open("", Item(Kind.MODE, position, call.name, result))
            case "plan" if not notices.is_refused(result):
                self._approve(position, call, result)
            case "answer" | "feedback" if draft.label(position).voice is not Voice.HUMAN and result.strip():
                asked = "\n".join(
                    value for key, value in call.fields() if key not in ("multiSelect", "header", "id")
                )
                self._open(
                    position, Item(Kind.ANSWER, position, call.name, f"Asked: {asked}\nAnswer: {result}")
                )
            case "report" if "wait" not in words_in(call.name) or len(result) > _RECEIPT:
                self._open(
                    position, Item(Kind.REPORT, position, action.gist[:_RECEIPT], unwrapped(result).text)
                )
            case _:
                self._read_effects(position, call, action)

    def _read_effects(self, position: int, call: Call, action: Action) -> None:
        result = self._draft.history[position].text
        if action.reads and all(map(notices.instruction_file, action.reads)) and len(result) > 20:
            kind = (
                Kind.SKILL if all(path.endswith("SKILL.md") for path in action.reads) else Kind.INSTRUCTIONS
            )
            text = page_of(result, has_status=action.runs).text.strip()
            # Another part of the same file adds to it.
            self.items = {
                key: old for key, old in self.items.items() if old.kind is not kind or old.text not in text
            }
            self._open(action.key, Item(kind, position, ", ".join(action.reads), text))
        if any(map(_PLAN_FILE.search, action.changes)):
            written = "\n".join(line for change in changes_in(call) for line in change.added)
            old = self.draft_plan
            is_addition = old and old.title == action.changes[0] and len(written) < len(old.text) / 2
            text = f"{old.text}\n(added by a later edit:)\n{written}" if old and is_addition else written
            self.draft_plan = Item(Kind.PLAN, position, action.changes[0], text)
        if shell := action.shell:
            self._move(position, shell.folder, next(iter(_BRANCH.findall(result[:2000])[-1:]), shell.branch))
        elif _MOVES.search(words_in(call.name)):
            self._open("folder", Item(Kind.PLACE, position, call.name, result[:_JOB_CHARACTERS]))

    def _move(self, position: int, folder: str, branch: str) -> None:
        if folder and "$" not in folder:
            old = self.items.get((Kind.PLACE, "folder"))
            # Where each command starts afresh, the same `cd` comes again and again.
            if old and old.title == "cd" and folder.startswith("..") and old.text != folder:
                folder = normpath(join(old.text, folder))
            self._open("folder", Item(Kind.PLACE, position, "cd", folder))
        if branch:
            self._open("branch", Item(Kind.PLACE, position, "branch", branch))

    def _set_todos(self, position: int, todos: Todos) -> None:
        self.todos = todos
        self.items.pop((Kind.TODOS, ""), None)
        if any(todo.is_open for todo in todos.values()):
            self._open("", Item(Kind.TODOS, position, "", "\n".join(lines_of(todos))))

    def _approve(self, position: int, call: Call, result: str) -> None:
        """The approval also ends the mode in which the plan was made."""
        approval, _, rest = result.strip().partition("\n")
        proposed = max((value for _, value in call.fields()), key=len, default="")
        # A client that repeats the plan gives it with the user's edits.
        text = rest.strip() if len(rest) >= len(proposed) > _RECEIPT or len(rest) > 5 * _RECEIPT else proposed
        if self.draft_plan and len(self.draft_plan.text) > 2 * len(text):
            text = f"{self.draft_plan.title}:\n{self.draft_plan.text}"
        self._open("", Item(Kind.MODE, position, call.name, approval))
        self._open("", Item(Kind.PLAN, position, "", text or rest))
        self.draft_plan = None

    def _starts_job(self, position: int, call: Call, action: Action, *, is_agent: bool) -> bool:
        result = self._draft.history[position].text
        ids = notices.ids_in(result)
        is_spawn = is_agent and len(result) <= _JOB_CHARACTERS and "spawn" in words_in(call.name)
        detaches = bool(action.shell and action.shell.detaches) or notices.asks_for_background(call)
        is_running = ids and not action.repeatable and notices.is_running(result)
        if not (is_spawn or detaches or is_running):
            return False
        preamble = result.partition("\nOutput:")[0]
        told = (preamble if notices.ids_in(preamble) else result)[:_JOB_CHARACTERS].strip()
        ids += tuple(re.findall(r"^\d{2,7}$", told, re.MULTILINE))
        self._open(ids or action.key, Item(Kind.JOB, position, action.gist, told, ids))
        return True

    def _follow_job(self, position: int, call: Call, result: str) -> bool:
        """Whether the call asks after a job, or stops one. A subagent's last word is its report."""
        if not self._jobs_named(call.arguments):
            return False
        command = action.command if (action := action_behind(self._draft, position)) else ""
        if _STOPS.search(f"{words_in(call.name)} {command}"):
            return bool(self._end_job(call.arguments))
        if command:
            return False
        is_report = purpose_of(call, settings_for(self._draft, call)) == "report"
        if notices.has_ended(result):
            # Of several jobs that were waited for, the result names those that ended.
            job = self._end_job(result) or self._end_job(call.arguments)
            if job and is_report:
                self._open(position, Item(Kind.REPORT, position, job.title, result))
        return True

    def _jobs_named(self, text: str) -> list[tuple[Kind, str]]:
        jobs = ((key, item) for key, item in self.items.items() if item.kind is Kind.JOB)
        return [
            key
            for key, job in jobs
            if any(re.search(rf"(?<!\w){re.escape(i)}(?!\w)", text) for i in job.ids if i in text)
        ]

    def _end_job(self, text: str) -> Item | None:
        ended = [self.items.pop(key) for key in self._jobs_named(text)]
        return ended[0] if ended else None
