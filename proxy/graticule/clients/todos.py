"""An agent's todo list, whether it is written whole or built one call at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from graticule.clients.purposes import words_in
from graticule.clients.scripts import inner_calls
from graticule.core.conversation import Call

_STATUS_KEYS = ("status", "state", "done", "completed")
_TEXT_KEYS = ("content", "step", "title", "subject", "text", "task", "description", "name", "item")
_DETAIL_KEYS = ("description", "notes", "details")
_DETAIL_CHARACTERS = 300
_ID_KEY = re.compile(r"(?:task|todo|item)?_?id", re.IGNORECASE)
_ABOUT_TODOS = re.compile(r"\b(?:todo\w*|tasks?|plan|checklist|progress|steps?)\b")
_WORKFLOW = re.compile(
    r"pending|in[ _-]?progress|todo|not[ _-]started|done|completed?|true|false", re.IGNORECASE
)
_CLOSED = re.compile(r"done|completed?|cancell?ed|closed|deleted|skipped|true", re.IGNORECASE)
_BOX = re.compile(r"^[ \t]*(?:[-*] |\d+\. )?\[([ xX~/-])\] (.+)", re.MULTILINE)
_BOXES = {" ": "pending", "x": "completed", "X": "completed"}
_NEW_ID = re.compile(r"""(?:#|\b(?:id|task|todo)["']?[:= ]+["'#]?(?=[\w-]*\d))([\w-]+)""", re.IGNORECASE)
_SQL_ROW = re.compile(r"\(\s*'([\w.-]+)'\s*,\s*'((?:[^']|'')*)'")
_SQL_INSERT = re.compile(r"INSERT (?:OR \w+ )?INTO todos\b((?:'[^']*'|[^;'])*)", re.IGNORECASE)
_SQL_UPDATE = re.compile(r"UPDATE todos SET status ?= ?'(\w+)'[^;]*?WHERE id([^;]*)", re.IGNORECASE)


class Todo(NamedTuple):
    text: str
    status: str = "pending"
    detail: str = ""

    @property
    def is_open(self) -> bool:
        return not _CLOSED.fullmatch(self.status)


Todos = Mapping[str, Todo]
"""By id. An item of a list that is written whole may have none, and then stands under a dot and its place."""


def todos_after(call: Call, result: str, todos: Todos) -> Todos | None:
    """None if the call has nothing to do with the list."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return None
    if not isinstance(arguments, dict):
        return None
    tool = words_in(call.name)
    is_about = bool(_ABOUT_TODOS.search(tool))
    for key, value in arguments.items():
        if (
            listed := _whole_list(value, is_named=is_about or bool(_ABOUT_TODOS.search(words_in(key))))
        ) is not None:
            merges = arguments.get("merge") is True or not all(todo.text for todo in listed.values())
            return _merged(todos, listed) if merges else listed
    if "sql" in tool:
        changed = dict(_from_sql(str(arguments.get("query")), todos))
        return {**todos, **changed} if changed else None
    return (
        _one_item(
            f"{tool} {arguments.get('action', arguments.get('operation', ''))}", arguments, result, todos
        )
        if is_about
        else None
    )


def is_about_todos(call: Call) -> bool:
    """Whether the call writes the list or changes an item, which it may do without saying more than its id."""
    known = {value: Todo("") for key, value in call.fields() if _ID_KEY.fullmatch(key)}
    return any(todos_after(step, "", known) is not None for step in inner_calls(call) or [call])


def lines_of(todos: Todos) -> list[str]:
    named = (
        (
            f"[{todo.status}]",
            "" if key.startswith(".") else f"#{key}",
            todo.text,
            f"({todo.detail})" if todo.detail and todo.is_open else "",
        )
        for key, todo in todos.items()
    )
    return [" ".join(filter(None, parts)) for parts in named]


def _todo(item: dict[str, Any], status: str) -> Todo:
    """Under a key that nobody has seen, the text is the longest phrase."""
    phrases = (
        value for value in item.values() if isinstance(value, str) and " " in value and value != status
    )
    text = _first(item, _TEXT_KEYS) or max(phrases, key=len, default="")
    detail = "" if _first(item, _DETAIL_KEYS) == text else _detail(item)
    return Todo(text, {"True": "done", "False": "pending"}.get(status, status), detail)


def _detail(item: dict[str, Any]) -> str:
    detail = " ".join(_first(item, _DETAIL_KEYS).split())
    return detail if len(detail) <= _DETAIL_CHARACTERS else f"{detail[:_DETAIL_CHARACTERS]} …"


def _whole_list(value: Any, *, is_named: bool) -> dict[str, Todo] | None:
    if isinstance(value, str) and is_named:
        boxes = _BOX.findall(value)
        # A plan that has boxes among other text is more than a list.
        if boxes and 2 * len(boxes) > len(value.strip().split("\n")):
            return {
                f".{n}": Todo(text, _BOXES.get(box, "in_progress")) for n, (box, text) in enumerate(boxes)
            }
    if not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
        return None
    statuses = [_first(item, _STATUS_KEYS) for item in value]
    if not all(statuses) or not (is_named or all(map(_WORKFLOW.fullmatch, statuses))):
        return None
    return {
        _id_in(item) or f".{n}": _todo(item, status)
        for n, (item, status) in enumerate(zip(value, statuses, strict=True))
    }


def _merged(todos: Todos, changes: Todos) -> Todos:
    return {**todos, **{key: _changed(todos.get(key, new), new) for key, new in changes.items()}}


def _changed(old: Todo, new: Todo) -> Todo:
    return Todo(new.text or old.text, new.status or old.status, new.detail or old.detail)


def _one_item(verb: str, arguments: dict[str, Any], result: str, todos: Todos) -> Todos | None:
    key, text, status = _id_in(arguments), _first(arguments, _TEXT_KEYS), _first(arguments, _STATUS_KEYS)
    if key in todos and not re.search(r"\b(?:get|output|stop)\b", verb):
        if re.search(r"\b(?:delete|remove)\b", verb) or status == "deleted":
            return {own: todo for own, todo in todos.items() if own != key}
        status = status or ("completed" if re.search(r"\b(?:complete|done|finish|close)\b", verb) else "")
        renamed = _first(arguments, ("subject", "title", "content", "text"))
        return {**todos, key: _changed(todos[key], Todo(renamed, status, _detail(arguments)))}
    if text and re.search(r"\b(?:create|add)\b", verb):
        told = _NEW_ID.search(result, 0, 300)
        # A list that was finished does not grow; this begins the next.
        earlier = todos if any(todo.is_open for todo in todos.values()) else {}
        return {
            **earlier,
            key or (told[1] if told else str(len(todos) + 1)): _todo(arguments, status or "pending"),
        }
    return None


def _from_sql(query: str, todos: Todos) -> Iterator[tuple[str, Todo]]:
    known = dict(todos)
    for rows in _SQL_INSERT.findall(query):
        for key, text in _SQL_ROW.findall(rows):
            known[key] = Todo(text.replace("''", "'"))
            yield key, known[key]
    for status, condition in _SQL_UPDATE.findall(query):
        yield from (
            (key, todo._replace(status=status)) for key, todo in known.items() if f"'{key}'" in condition
        )


def _first(item: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((str(item[key]) for key in keys if isinstance(item.get(key), str | bool)), "")


def _id_in(item: dict[str, Any]) -> str:
    return next((str(value) for key, value in item.items() if _ID_KEY.fullmatch(key)), "")
