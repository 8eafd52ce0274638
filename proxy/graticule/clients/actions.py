"""What a call does: its gist in a line, and the files that it reads and changes."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import groupby

from graticule.clients.purposes import only_looks
from graticule.clients.scripts import inner_calls
from graticule.clients.shell import Effects, effects_of
from graticule.core.conversation import Call
from graticule.core.policy import ToolSettings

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

_PLACE_KEY = re.compile(
    r"host|server|machine|node|container|pod|cluster|target|database|^(?:db|env)$", re.IGNORECASE
)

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
    runs: bool = True
    """Whether it may have run a command. If not, an exit code in the output is part of a file."""
    repeatable: bool = False
    """Whether it is known to have no effect, so that its result can be had again."""
    command: str = ""
    where: str = ""
    """On which machine or system the command ran, if the call names one."""
    shell: Effects | None = field(default=None, compare=False)
    """What else is known of that command."""
    key: bytes = b""
    """Equal for equal calls. The gist cannot serve, because it is cut short."""


def action_of(call: Call, declared: ToolSettings | None = None) -> Action:
    fields = operative(call.fields())
    key = blake2b(json.dumps([call.name, sorted(fields, key=lambda f: f[0])]).encode(), digest_size=12)
    if inner := inner_calls(call):
        action = _joined([_action(step.name, operative(step.fields())) for step in inner])
    else:
        action = (declared and _declared(call.name, fields, declared)) or _action(call.name, fields)
    if declared and declared.repeatable is not None:
        action = replace(action, repeatable=declared.repeatable)
    return replace(action, key=key.digest())


def _joined(steps: list[Action]) -> Action:
    """The calls of one script."""
    if len(steps) == 1:
        return steps[0]
    command = "\n".join(step.command for step in steps if step.command)
    return Action(
        _one_line("; ".join(step.gist for step in steps)),
        reads=tuple(path for step in steps for path in step.reads),
        changes=tuple(path for step in steps for path in step.changes),
        removes=tuple(path for step in steps for path in step.removes),
        suspects=tuple(path for step in steps for path in step.suspects),
        does_more=any(step.does_more or not step.reads for step in steps),
        relays=all(step.relays for step in steps),
        repeatable=all(step.repeatable for step in steps),
        command=command,
        shell=effects_of(command) if command else None,
    )


def _declared(tool: str, fields: Fields, declared: ToolSettings) -> Action | None:
    """By what a table says of the tool's arguments, if the call has any of those."""
    reads, changes, removes = (
        tuple(_normal(value) for key, value in fields if key == argument)
        for argument in (declared.reads, declared.writes, declared.removes)
    )
    if command := _command([value for key, value in fields if key == declared.runs]):
        return _shell(tool, command, [pair for pair in fields if pair[0] != declared.runs])
    if not (paths := (*reads, *changes, *removes)):
        return None
    return Action(
        _one_line(" ".join((tool, *paths))), reads, changes, removes, runs=False, repeatable=paths == reads
    )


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
            details = _spelled([pair for pair in rest if pair[1] != path])
            return Action(_one_line(f"{gist} {details}".strip()), reads=files, runs=False, repeatable=True)
    if acts and (patched := _PATCHED.findall("\n".join(value for _, value in fields))):
        return _patch(tool, patched)
    if command:
        return _shell(tool, command, rest)
    return Action(_one_line(f"{tool}({_spelled(fields)})"), repeatable=only_looks(tool))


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
        repeatable=effects.looks,
        command=_COMMENTS.sub("", command),
        where=_one_line(_spelled([pair for pair in settings if _PLACE_KEY.search(pair[0])]), 80),
        shell=effects,
    )


def _normal(path: str) -> str:
    return posixpath.normpath(path.strip())


def _spelled(fields: Fields) -> str:
    """The items of a list come as fields with one key, which is said once."""
    groups = groupby(fields[:100], key=lambda pair: pair[0])
    return ", ".join(f"{key}={','.join(value[:200] for _, value in group)}" for key, group in groups)


def _one_line(text: str, most: int = 200) -> str:
    line = text.partition("\n")[0][:most]
    return line if line == text else f"{line} …"
