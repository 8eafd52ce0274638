"""What a call does: its gist in a line, and the files that it reads and changes."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import groupby

from graticule.core.conversation import Call
from graticule.distill.shell import effects_of

_PATH_KEY = re.compile(r"(?:\w*_)?(?:path|file|filename|filepath)", re.IGNORECASE)
_COMMAND_KEYS = ("command", "cmd", "keystrokes", "script", "")
_FOLDER_KEYS = ("workdir", "cwd")
_REMARK_KEY = re.compile(
    r"description|explanation|justification|duration|timeout\w*|yield_time_ms|max_output\w*"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CHANGE = r"\b(?:over|re|multi)?(?:edit|write|create|replace|patch|insert|append|save)(?:file)?\b"
_MAY_CHANGE = re.compile(_CHANGE)
_CHANGES = re.compile(
    _CHANGE
    + r"(?: (?:to|in|at|or|and|new|update|apply|tool|(?:file|text|string|content|code|line|block|cell)s?))*$"
)
"""On the words of a name. `create_ticket` changes something, but hardly the file that it is given."""
_REMOVES = re.compile(r"(?:delete|remove)(?:_?file)?", re.IGNORECASE)
_NOT_THE_FILE = re.compile(r"preview|dry ?run|issue|comment|review")
_READS = re.compile(r"\b(?:read|view|open|cat)(?:file)?\b")
_REHEARSAL_KEY = re.compile(r"dry_?run|preview", re.IGNORECASE)
_SHELL = re.compile(r"(?:\S*/)?(?:ba|z|da)?sh -\w*c")
_COMMENTS = re.compile(r"\A(?:#.*\n+)+")
_PATCHED = re.compile(r"^\*\*\* (Update|Add|Delete) File: (.+)(?:\n\*\*\* Move to: (.+))?", re.MULTILINE)

_FENCED = re.compile(r"^```(?:bash|sh|shell|console|tool\w*|\w*command\w*)[ \t]*\n(.*?)\n?```", re.M | re.S)
_TAGGED = re.compile(r"<(?:function=|invoke name=\")([\w.-]+)\"?>")
_CLOSED = re.compile(r"</(?:function|invoke)>")
_PARAMETER = re.compile(r"<parameter(?:=| name=\")(\w+)\"?>([^<]*(?:<(?!/parameter>)[^<]*)*)")
_ELEMENT = re.compile(r"<([a-z]+(?:_[a-z]+)+|execute|bash|command|action|tool)>(?=(.*))", re.S)
_CHILD = re.compile(r"<(\w+)>([^<]*)</\1>")
_LABELLED = re.compile(r"^(?:Action|Command|Tool)(?: \d+)?: *(.+)(?:\nAction Input: *(.+))?", re.M | re.I)
_KEYED = re.compile(r'"(?:keystrokes|command|cmd|action|tool|tool_name)"\s*:\s*("(?:[^"\\]|\\.)*"|)')


Fields = list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Action:
    gist: str
    reads: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    removes: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    """Files, folders and patterns that it may have changed."""
    does_more: bool = False
    """Whether the output may hold something besides the files that were read."""
    relays: bool = False
    """Whether the output is text from elsewhere, whose errors are not the call's own."""
    surveys: bool = False
    """Whether the output lists the changes in the working tree."""
    runs: bool = True
    """Whether it may have run a command. If not, an exit code in the output is part of a file."""
    key: bytes = b""
    """Equal for equal calls. The gist cannot serve, because it is cut short."""


def action_of(call: Call) -> Action:
    fields = operative(call.fields())
    key = blake2b(json.dumps([call.name, sorted(fields, key=lambda f: f[0])]).encode(), digest_size=12)
    return replace(_action(call.name, fields), key=key.digest())


def operative(fields: Fields) -> Fields:
    """The arguments without the remarks and time limits that accompany a command."""
    if not any(key in _COMMAND_KEYS for key, _ in fields):
        return fields
    return [(key, value) for key, value in fields if not _REMARK_KEY.fullmatch(key)]


def _action(tool: str, fields: Fields) -> Action:
    path = next((value for key, value in fields if _PATH_KEY.fullmatch(key) and "\n" not in value), "")
    command = _command([value for key, value in fields if key in _COMMAND_KEYS])
    rest = [(key, value) for key, value in fields if key not in _COMMAND_KEYS]
    acts = not any(value == "true" and _REHEARSAL_KEY.fullmatch(key) for key, value in rest)
    if path and len(command.split()) <= 1:
        verb, gist, files = command or tool, " ".join(filter(None, (tool, command, path))), (_normal(path),)
        words = " ".join(_WORD.findall(verb[:200])).lower()
        if acts and _REMOVES.fullmatch(verb):
            return Action(_one_line(gist), removes=files)
        if acts and _MAY_CHANGE.search(words) and not _NOT_THE_FILE.search(words):
            if _CHANGES.search(words):
                return Action(_one_line(gist), changes=files)
            return Action(_one_line(f"{tool}({_spelled(fields)})"), suspects=files)
        if _READS.search(words):
            details = _spelled([field for field in rest if field[1] != path])
            return Action(_one_line(f"{gist} {details}".strip()), reads=files, runs=False)
    if acts and (patched := _PATCHED.findall("\n".join(value for _, value in fields))):
        return _patch(tool, patched)
    if command:
        return _shell(tool, command, rest)
    return Action(_one_line(f"{tool}({_spelled(fields)})"))


def _command(words: list[str]) -> str:
    """A command comes as a string, as an argument vector, or as a list of lines."""
    if len(words) == 3 and _SHELL.fullmatch(" ".join(words[:2])):
        return words[2].strip()
    if len(words) > 1 and not any(map(str.isspace, words[0])):
        return shlex.join(words)
    return "\n".join(word.strip() for word in words)


def _patch(tool: str, files: list[tuple[str, str, str]]) -> Action:
    return Action(
        _one_line(" ".join([tool, *(path for _, path, _ in files)])),
        changes=tuple(_normal(moved or path) for verb, path, moved in files if verb != "Delete"),
        removes=tuple(_normal(path) for verb, path, moved in files if verb == "Delete" or moved),
    )


def _shell(tool: str, command: str, settings: Fields) -> Action:
    effects = effects_of(command, next((value for key, value in settings if key in _FOLDER_KEYS), ""))
    where = f"({_one_line(_spelled(settings), 80)})" if settings else ""
    return Action(
        _one_line(f"{tool}{where}: {_COMMENTS.sub('', command)}"),
        reads=tuple(dict.fromkeys(effects.reads)),
        changes=tuple(dict.fromkeys(effects.changes)),
        removes=tuple(dict.fromkeys(effects.removes)),
        suspects=tuple(dict.fromkeys(effects.suspects)),
        does_more=effects.does_more,
        relays=effects.relays,
        surveys=effects.surveys,
    )


def _normal(path: str) -> str:
    return posixpath.normpath(path.strip())


def _spelled(fields: Fields) -> str:
    """The items of a list come as fields with one key, which is said once."""
    groups = groupby(fields[:100], key=lambda field: field[0])
    return ", ".join(f"{key}={','.join(value[:200] for _, value in group)}" for key, group in groups)


def _one_line(text: str, most: int = 200) -> str:
    line = text.partition("\n")[0][:most]
    return line if line == text else f"{line} …"


def tagged_calls(text: str) -> tuple[str, list[Call]]:
    """The words around calls that are written as tags, and the calls."""
    before, *parts = _TAGGED.split(text)
    words, calls = [before], []
    for name, part in zip(parts[::2], parts[1::2], strict=True):
        body, *after = _CLOSED.split(part, maxsplit=1)
        arguments = {key: value.strip("\n") for key, value in _PARAMETER.findall(body)}
        calls.append(Call("", name, json.dumps(arguments)))
        words += after if arguments else [part]
    return "".join(words).strip(), calls


def call_in_text(text: str) -> Call | None:
    """The action in a reply, for agents that parse text instead of using tool calls."""
    text = text[-20_000:]
    if tagged := tagged_calls(text)[1]:
        return tagged[0]
    if text.lstrip().startswith(("{", "```json")) and (keyed := _KEYED.findall(text)):
        return Call("", "command", f'{{"command": [{", ".join(filter(None, keyed))}]}}')
    if fenced := _FENCED.findall(text):
        return Call("", "bash", json.dumps({"command": fenced[-1]}))
    element = _ELEMENT.search(text)
    if element and f"</{element[1]}>" in element[2]:
        body = element[2].partition(f"</{element[1]}>")[0].strip()
        return Call("", element[1], json.dumps(dict(_CHILD.findall(body)) or {"command": body}))
    if labelled := _LABELLED.search(text):
        return Call("", labelled[1][:60], labelled[2]) if labelled[2] else Call("", "action", labelled[1])
    return None
